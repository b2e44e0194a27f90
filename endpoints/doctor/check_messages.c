/* The checks that publish a message and see what becomes of it. The calling thread. */
#include "core/error.h"
#include "core/headers.h"
#include "endpoints/doctor/diagnosis.h"
#include "exchange/names.h"

#include <inttypes.h>

enum { TOLERATED_SKEW_MS = 1000 };

/* No queue has this name. The broker checks for an alarm and for the size before it checks the
 * permission, so a denial means that the message has passed those. */
static bool publish_nowhere(struct diagnosis *diagnosis, warren_message *message,
                            warren_error *error) {
    return probe_publish(&diagnosis->probe, (struct route){"", diagnosis->unique}, message, 1,
                         error) ||
           (error->kind == WARREN_DENIED && !probe_has_failed(&diagnosis->probe));
}

void check_alarms(struct diagnosis *diagnosis) {
    warren_error error;
    if (publish_nowhere(diagnosis, warren_message_from_bytes("0", 1, NULL), &error))
        diagnosis_report(diagnosis, WARREN_FINDING_OK, NULL, "no memory or disk alarm is raised");
    else if (diagnosis->probe.is_blocked)
        diagnosis_report(diagnosis, WARREN_FINDING_PROBLEM, "rabbitmq-diagnostics alarms",
                         "nothing can be published: %s", error.message);
    else
        diagnosis_report_unknown(diagnosis, &error);
}

/* ---- A message that comes back ---- */

static bool declare_private(struct diagnosis *diagnosis, char name[NAME_SIZE], const char *role,
                            const char *expires_into, warren_error *error) {
    return name_format(name, "queue name", error, NAME_OF_PRIVATE_QUEUES ".%s.%s",
                       diagnosis->settings->space, diagnosis->unique, role) &&
           diagnosis_declare(diagnosis, name, expires_into ? expires_into : diagnosis->unique,
                             expires_into ? 0 : -1, error);
}

static warren_message *send_and_receive(struct diagnosis *diagnosis, const char *to,
                                        const char *from, warren_error *error) {
    return probe_publish(&diagnosis->probe, (struct route){"", to},
                         warren_message_from_bytes("0", 1, NULL), 1, error)
               ? probe_receive(&diagnosis->probe, from, error)
               : NULL;
}

static bool read_time_of_death(const warren_message *message, int64_t *ms, warren_error *error) {
    const struct field *deaths = field_find(message->headers, HEADER_DEATH);
    const struct field *death = deaths && deaths->kind == FIELD_LIST ? deaths->items : NULL;
    const struct field *time =
        death && death->kind == FIELD_TABLE ? field_find(death->items, "time") : NULL;
    return (time && time->kind == FIELD_TIMESTAMP && time->integer >= 0 &&
            !__builtin_mul_overflow(time->integer, MS_PER_SECOND, ms)) ||
           error_set(error, WARREN_NOT_FOUND, "the broker's x-death header has no time");
}

/* The broker tells its time only when it dead-letters a message, and in whole seconds. */
void check_clock(struct diagnosis *diagnosis) {
    char first[NAME_SIZE];
    char second[NAME_SIZE];
    warren_error error;
    const bool is_declared = declare_private(diagnosis, second, "expired", NULL, &error) &&
                             declare_private(diagnosis, first, "expiring", second, &error);
    const int64_t sent_ms = clock_epoch_ms();
    warren_message *message =
        is_declared ? send_and_receive(diagnosis, first, second, &error) : NULL;
    const int64_t received_ms = clock_epoch_ms();
    int64_t broker_ms = 0;
    const bool has_time = message && read_time_of_death(message, &broker_ms, &error);
    warren_message_release(message);
    if (!has_time) {
        diagnosis_report_unknown(diagnosis, &error);
        return;
    }
    /* This machine's clock is ahead by no less than the first, and no more than the second. */
    const int64_t least_ms = sent_ms - broker_ms - MS_PER_SECOND;
    const int64_t most_ms = received_ms - broker_ms;
    const int64_t bound_ms = -least_ms > most_ms ? -least_ms : most_ms;
    if (least_ms >= TOLERATED_SKEW_MS || most_ms <= -TOLERATED_SKEW_MS)
        diagnosis_report(diagnosis, WARREN_FINDING_WARNING, NULL,
                         "this machine is at least %" PRId64 " s %s the broker; a call's deadline "
                         "moves by the difference between its caller's clock and its worker's",
                         (least_ms > 0 ? least_ms : -most_ms) / MS_PER_SECOND,
                         least_ms > 0 ? "ahead of" : "behind");
    else
        diagnosis_report(diagnosis, WARREN_FINDING_OK, NULL,
                         "this machine is within %" PRId64 " s of the broker",
                         (bound_ms + MS_PER_SECOND - 1) / MS_PER_SECOND);
}

void check_interceptors(struct diagnosis *diagnosis) {
    char queue[NAME_SIZE];
    warren_error error;
    warren_message *message = declare_private(diagnosis, queue, "echo", NULL, &error)
                                  ? send_and_receive(diagnosis, queue, queue, &error)
                                  : NULL;
    if (!message) {
        diagnosis_report_unknown(diagnosis, &error);
        return;
    }
    /* Signatures cover no header that starts with x-. */
    const struct field *added = message->headers;
    while (added && text_starts_with(added->name, "x-"))
        added = added->next;
    char name[NAME_SIZE];
    text_escape(name, sizeof name, added ? added->name : "");
    warren_message_release(message);
    if (!added)
        diagnosis_report(diagnosis, WARREN_FINDING_OK, NULL,
                         "the broker adds nothing that a signature covers");
    else
        diagnosis_report(diagnosis, WARREN_FINDING_WARNING, NULL,
                         "the broker adds the header \"%s\" to messages, so %s would refuse signed "
                         "ones",
                         name,
                         strcmp(name, "timestamp_in_ms") == 0 ? "programs that run Warren 0.1.0"
                                                              : "programs");
}

/* ---- The size ---- */

/* The broker names its limit only when it refuses a body. One byte more than max_body_size makes it
 * name a limit that is the same, as RabbitMQ 4's default is. */
void check_message_size(struct diagnosis *diagnosis) {
    const size_t wanted = diagnosis->settings->max_body_size;
    warren_error error;
    void *body = calloc(wanted + 1, 1);
    const bool is_accepted =
        body ? publish_nowhere(diagnosis, warren_message_from_bytes(body, wanted + 1, NULL), &error)
             : error_no_memory(&error);
    free(body);
    const size_t limit = diagnosis->probe.size_limit;
    if (is_accepted)
        diagnosis_report(diagnosis, WARREN_FINDING_OK, NULL,
                         "the broker's limit is above Warren's max_body_size, %zu bytes", wanted);
    else if (!limit)
        diagnosis_report_unknown(diagnosis, &error);
    else if (limit >= wanted)
        diagnosis_report(diagnosis, WARREN_FINDING_OK, NULL,
                         "the broker's limit is %zu bytes, the same as Warren's max_body_size",
                         limit);
    else
        diagnosis_report(diagnosis, WARREN_FINDING_WARNING, NULL,
                         "the broker's max_message_size is %zu bytes, less than Warren's "
                         "max_body_size, %zu; larger messages and replies fail",
                         limit, wanted);
}
