/* Makes a workflow's messages and adds them to the outbox. No state.
 *
 * A message only names an instance and its sequence number. The row says what to do, so a message
 * can be sent again at any time. */
#include "workflow_queue.h"

#include "clock.h"
#include "database.h"
#include "errors.h"
#include "sql.h"
#include "stored_message.h"

#include <stdio.h>
#include <warren/outbox.h>

enum {
    MOST_NAME_BYTES = 100, /* The space and the prefixes of its queues need the rest. */
    SWEEP_ROWS = 1000,
};

bool workflow_check_name(const char *name, warren_error *error) {
    if (!name || !*name)
        return fail(error, INVALID_ARGUMENT, "the workflow's name is NULL or empty");
    if (strlen(name) > MOST_NAME_BYTES)
        return fail(error, TOO_LARGE, "the workflow's name has %zu bytes; the limit is %d",
                    strlen(name), MOST_NAME_BYTES);
    if (strpbrk(name, "\r\n"))
        return fail(error, INVALID_ARGUMENT, "the workflow's name has a line break");
    return sql_check_text(name, "workflow's name", error);
}

/* It is an exact copy, so that the conversation of whoever sends it adds no actor or role. */
static warren_message *make_message(const char *id, int64_t sequence,
                                    const struct sql_value *headers) {
    warren_message *message = warren_message_from_json(
        json_pack("{s:s,s:I}", "id", id, "sequence", (json_int_t)sequence));
    warren_error fault = {0};
    warren_message *exact = stored_metadata_read(message, &(struct sql_value){0}, headers, &fault)
                                ? warren_message_copy(message)
                                : warren_message_from_error(&fault);
    warren_message_release(message);
    return exact;
}

/* Takes `message`. */
static bool send_message(warren_database *database, const char *workflow, warren_message *message,
                         warren_error *error) {
    char queue[WARREN_NAME_MAX + 1];
    (void)snprintf(queue, sizeof queue, WORKFLOW_PREFIX "%s", workflow);
    return warren_outbox_publish(database, NULL, message,
                                 &(warren_outbox_options){.queue_name = queue}, error);
}

static bool send_for(warren_database *database, const struct instance *instance,
                     warren_error *error) {
    const struct sql_value headers = sql_text(instance->headers);
    return send_message(database, instance->workflow,
                        make_message(instance->id, instance->sequence, &headers), error);
}

/* ---- After a change ---- */

/* An instance that starts outside any conversation gets one, so that its steps share an id. */
static bool ensure_conversation(warren_message *message, warren_error *error) {
    static const char header[] = "conversation";
    if (warren_message_header(message, header))
        return true;
    warren_conversation *conversation = warren_conversation_new(NULL, error);
    if (!conversation)
        return false;
    warren_message_set_header(message, header, warren_conversation_id(conversation));
    warren_conversation_release(conversation);
    return warren_message_check(message, error);
}

static bool keep_conversation(const warren_database *database, struct instance *instance,
                              warren_error *error) {
    warren_message *message = warren_message_for_storage(database->process, NULL, NULL, error);
    struct stored_metadata metadata = {0};
    const bool is_kept =
        message && ensure_conversation(message, error) &&
        stored_metadata_write(&metadata, message, (const char *const[]){NULL}, error) &&
        ((instance->headers = strdup(metadata.headers)) || fail_no_memory(error));
    stored_metadata_free(&metadata);
    warren_message_release(message);
    return is_kept;
}

static void mark_as_sent(struct instance *instance) {
    instance->sent_at_ms = epoch_ms();
    instance->due_at_ms = instance->sent_at_ms + LEAST_RESEND_MS;
}

bool workflow_insert_and_send(warren_database *database, struct instance *instance,
                              warren_error *error) {
    bool is_new = false;
    mark_as_sent(instance);
    return keep_conversation(database, instance, error) &&
           instance_insert(database->connection, instance, &is_new, error) &&
           (!is_new || send_for(database, instance, error));
}

bool workflow_update_and_send(warren_database *database, struct instance *instance,
                              warren_error *error) {
    mark_as_sent(instance);
    return instance_update(database->connection, instance, error) &&
           send_for(database, instance, error);
}

/* ---- When it is due ---- */

struct due_messages {
    size_t count;
    size_t resent_count;
    warren_message *messages[SWEEP_ROWS];
};

/* A damaged row must not hold up the others. It is due again later. */
static bool collect(const struct sql_value *columns, void *state) {
    struct due_messages *due = state;
    warren_message *message =
        make_message(columns[DUE_ID].data, columns[DUE_SEQUENCE].integer, &columns[DUE_HEADERS]);
    warren_error fault = {0};
    if (warren_message_check(message, &fault) || fault.retryable) {
        due->messages[due->count++] = message;
        due->resent_count += columns[DUE_WAS_SENT].integer != 0;
        return true;
    }
    warren_log(NULL, WARREN_LOG_ERROR, "the workflow instance \"%s\" cannot go on: %s",
               columns[DUE_ID].data, fault.message);
    warren_message_release(message);
    return true;
}

bool workflow_sweep(warren_database *database, const char *workflow, warren_error *error) {
    struct due_messages due = {0};
    bool is_swept =
        instances_take_due(database->connection, workflow, SWEEP_ROWS, collect, &due, error);
    for (size_t i = 0; i < due.count; i++) {
        if (is_swept)
            is_swept = send_message(database, workflow, due.messages[i], error);
        else
            warren_message_release(due.messages[i]);
    }
    if (is_swept && due.resent_count)
        warren_log(database->process, WARREN_LOG_WARNING,
                   "workflow \"%s\": no worker has handled the messages of %zu instances, so they "
                   "are sent again. Check that a relay runs and that the workers keep up",
                   workflow, due.resent_count);
    return is_swept && instances_prune(database->connection, workflow, SWEEP_ROWS, error);
}
