/* The checks of what the broker does to Warren's queues. The calling thread. */
#include "channel/queue_type.h"
#include "core/container.h"
#include "core/error.h"
#include "endpoints/doctor/diagnosis.h"
#include "exchange/names.h"

enum { SAMPLE_MESSAGES = 1000, SAMPLE_DELAY_MS = 1000 };

/* No type of queue takes both of these arguments. So the broker makes no queue, and its refusal
 * names the type that it would have made. Returns false if it did not refuse. */
static bool is_default_type_refused(struct diagnosis *diagnosis, warren_error *error) {
    struct command command = {
        .kind = COMMAND_DECLARE_QUEUE,
        .durable = true,
        .arguments = json_pack("{s:s, s:i}", "x-max-age", "1s", "x-expires", 1),
    };
    const bool is_declared = (command.arguments || error_no_memory(error)) &&
                             name_format(command.queue, "queue name", error, NAME_OF_SHARED_QUEUE,
                                         diagnosis->settings->space, "warren-doctor") &&
                             probe_command(&diagnosis->probe, &command, NULL, error);
    json_decref(command.arguments);
    return !is_declared;
}

void check_queue_type(struct diagnosis *diagnosis) {
    warren_error error = {0};
    /* An older broker has no other default, and does not check the arguments. */
    const bool is_old = rabbitmq_is_unsupported(&diagnosis->connection.version);
    if (!is_old && !is_default_type_refused(diagnosis, &error))
        error_set(&error, WARREN_CONFLICT, "the broker did not name the type");
    const enum queue_type type = is_old ? QUEUE_TYPE_CLASSIC : queue_type_from_error(&error);
    if (type == QUEUE_TYPE_CLASSIC)
        diagnosis_report(diagnosis, WARREN_FINDING_OK, NULL,
                         "the default is classic, so only queues with the option quorum are "
                         "replicated");
    else if (type == QUEUE_TYPE_QUORUM)
        diagnosis_report(
            diagnosis, WARREN_FINDING_OK, NULL,
            "the default is quorum, which named queues, services and dead letters get");
    else if (strstr(error.message, "of queue type rabbit_stream_queue"))
        diagnosis_report(
            diagnosis, WARREN_FINDING_PROBLEM, NULL,
            "the default is stream, which cannot be a work queue or a service's queue");
    else
        diagnosis_report_unknown(diagnosis, &error);
}

/* ---- Policies ---- */

enum sample { NAMED, SERVICE, DEAD, RETRY, DELAY, SAMPLE_COUNT };

/* Each kind gets an exclusive queue with a name like its own, so that the same policies match. */
static const struct {
    const char *name;
    warren_finding_level if_deleted;
    warren_finding_level if_expired;
} kinds[] = {
    [NAMED] = {"named queues", WARREN_FINDING_WARNING, WARREN_FINDING_WARNING},
    [SERVICE] = {"service queues", WARREN_FINDING_WARNING, WARREN_FINDING_WARNING},
    [DEAD] = {"dead-letter queues", WARREN_FINDING_PROBLEM, WARREN_FINDING_PROBLEM},
    /* A retry that expires only comes early. */
    [RETRY] = {"retry queues", WARREN_FINDING_PROBLEM, WARREN_FINDING_WARNING},
    /* Not every program delays messages. */
    [DELAY] = {"delay queues", WARREN_FINDING_WARNING, WARREN_FINDING_WARNING},
};

static bool name_samples(const struct diagnosis *diagnosis, char queues[SAMPLE_COUNT][NAME_SIZE],
                         warren_error *error) {
    static const char what[] = "queue name";
    const char *space = diagnosis->settings->space;
    const char *name = diagnosis->unique;
    return name_format(queues[NAMED], what, error, NAME_OF_SHARED_QUEUE, space, name) &&
           name_format(queues[SERVICE], what, error, NAME_OF_SERVICE_QUEUE, space, name) &&
           name_format(queues[DEAD], what, error, NAME_OF_DEAD_QUEUE, space, name) &&
           name_format(queues[DELAY], what, error, NAME_OF_DELAY_TO_QUEUE, space, name) &&
           name_format(queues[RETRY], what, error, NAME_OF_RETRY_QUEUE, space, SAMPLE_DELAY_MS,
                       queues[NAMED]);
}

static bool fill_sample(struct diagnosis *diagnosis, const char *queue, warren_error *error) {
    return diagnosis_declare(diagnosis, queue, diagnosis->unique, -1, error) &&
           probe_publish(&diagnosis->probe, (struct route){"", queue},
                         warren_message_from_bytes("0", 1, NULL), SAMPLE_MESSAGES, error);
}

/* It counts with a purge, because a passive declaration can overtake messages on their way in. */
static bool judge_sample(struct diagnosis *diagnosis, enum sample sample, const char *queue,
                         bool *has_seen_policy, warren_error *error) {
    struct command purge = {.kind = COMMAND_PURGE_QUEUE};
    memcpy(purge.queue, queue, NAME_SIZE);
    struct answer left = {0};
    const bool exists = probe_command(&diagnosis->probe, &purge, &left, error);
    if (!exists && error->kind != WARREN_NOT_FOUND)
        return false;
    *has_seen_policy |= left.messages < SAMPLE_MESSAGES;
    if (!exists)
        diagnosis_report(diagnosis, kinds[sample].if_deleted, NULL,
                         "an expires policy deletes unused %s, with their messages",
                         kinds[sample].name);
    else if (left.messages == 0)
        diagnosis_report(diagnosis, kinds[sample].if_expired, NULL,
                         "a message-ttl policy expires the messages in %s", kinds[sample].name);
    else if (left.messages < SAMPLE_MESSAGES)
        diagnosis_report(diagnosis, WARREN_FINDING_WARNING, NULL,
                         "a max-length policy lets %s keep only %u of %d one-byte messages",
                         kinds[sample].name, left.messages, SAMPLE_MESSAGES);
    return true;
}

void check_policies(struct diagnosis *diagnosis) {
    char queues[SAMPLE_COUNT][NAME_SIZE];
    warren_error error = {0};
    bool has_seen_policy = false;
    bool is_going = name_samples(diagnosis, queues, &error);
    for (enum sample sample = 0; sample < SAMPLE_COUNT && is_going; sample++)
        is_going = fill_sample(diagnosis, queues[sample], &error);
    if (is_going)
        probe_wait(&diagnosis->probe, diagnosis->wait_ms);
    for (enum sample sample = 0; sample < SAMPLE_COUNT && is_going; sample++)
        is_going = judge_sample(diagnosis, sample, queues[sample], &has_seen_policy, &error);

    char second[FINDING_SIZE];
    char command[FINDING_SIZE];
    diagnosis_ctl(diagnosis, command, "list_operator_policies", "");
    text_format(second, sizeof second, "&& %s", command);
    diagnosis_ctl(diagnosis, command, "list_policies", second);
    if (!is_going)
        diagnosis_report(diagnosis, WARREN_FINDING_UNKNOWN, command, "could not be checked: %s",
                         error.message);
    else
        diagnosis_report(diagnosis, WARREN_FINDING_UNKNOWN, command,
                         "a client cannot read them; %s had an effect within %u ms on classic "
                         "queues of %d messages",
                         has_seen_policy ? "no others" : "none", diagnosis->wait_ms,
                         SAMPLE_MESSAGES);
}
