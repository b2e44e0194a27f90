/* Decides what becomes of each row of a batch: it is deleted, is set aside, or stays. */
#include "relay_batch.h"

#include "errors.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_BYTES = 8 << 20, STOP_CHECK_MS = 50 };

static bool add_row(const struct sql_value *columns, void *state) {
    struct relay_batch *batch = state;
    struct outbox_row *row = outbox_row_new(columns);
    if (!row)
        return false;
    batch->rows[batch->count++] = row;
    batch->bytes +=
        columns[COLUMN_BODY].size + columns[COLUMN_BODY_BYTES].size + columns[COLUMN_HEADERS].size;
    return batch->count < batch->most_rows && batch->bytes < MOST_BYTES;
}

/* Returns false if the row must stay as it is. */
static bool mark_to_set_aside(const struct relay_batch *batch, struct outbox_row *row,
                              const warren_error *failure) {
    warren_future_release(row->outcome);
    row->outcome = NULL;
    return !*batch->is_stopping && destination_failure_lasts(batch->destinations, row, failure) &&
           (row->reason = strdup(failure->message));
}

/* It stops at a row that may go later, so that no other overtakes it. */
static bool send_rows(struct relay_batch *batch, warren_error *error) {
    warren_error failure = {0};
    for (size_t i = 0; i < batch->count && !*batch->is_stopping; i++) {
        struct outbox_row *row = batch->rows[i];
        row->outcome = destination_send(batch->destinations, row, &failure);
        if (!row->outcome && !mark_to_set_aside(batch, row, &failure))
            return fail_with(error, &failure);
    }
    return true;
}

/* Afterwards, only the rows that are confirmed have an outcome. It starts at the last row, so that
 * the thread is woken once and not for each confirm. */
static bool await_confirms(struct relay_batch *batch, warren_error *error) {
    bool is_complete = true;
    warren_error failure;
    for (size_t i = batch->count; i-- > 0;) {
        struct outbox_row *row = batch->rows[i];
        if (!row->outcome)
            continue;
        while (!warren_future_is_done(row->outcome) && !*batch->is_stopping)
            warren_future_wait(row->outcome, STOP_CHECK_MS, NULL);
        if (!warren_future_wait(row->outcome, 0, &failure) &&
            !mark_to_set_aside(batch, row, &failure))
            is_complete = fail_with(error, &failure);
    }
    return is_complete;
}

static void list_confirmed(struct relay_batch *batch) {
    char *ids = batch->undeleted;
    size_t used = 0;
    for (size_t i = 0; i < batch->count; i++)
        if (batch->rows[i]->outcome)
            used += (size_t)snprintf(ids + used, sizeof batch->undeleted - used, "%c%" PRId64,
                                     used ? ',' : '[', batch->rows[i]->id);
    if (used)
        memcpy(ids + used, "]", sizeof "]");
}

static bool delete_confirmed(const struct relay_batch *batch, warren_error *error) {
    return batch->connection->driver->begin_changes(batch->connection, error) &&
           (!batch->undeleted[0] || outbox_delete(batch->connection, batch->undeleted, error));
}

/* One record for the batch, since thousands of rows may share a cause. */
static bool set_aside(const struct relay_batch *batch, warren_error *error) {
    const struct outbox_row *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < batch->count; i++) {
        const struct outbox_row *row = batch->rows[i];
        if (!row->reason)
            continue;
        if (!outbox_set_aside(batch->connection, row->id, row->reason, error))
            return false;
        first = first ? first : row;
        count++;
    }
    if (count == 1)
        warren_log(batch->destinations->process, WARREN_LOG_ERROR,
                   "row %" PRId64 " of the outbox is set aside: %s", first->id, first->reason);
    else if (count)
        warren_log(batch->destinations->process, WARREN_LOG_ERROR,
                   "%zu rows of the outbox are set aside; the first is row %" PRId64 ": %s", count,
                   first->id, first->reason);
    return true;
}

/* Returns false if the database fails. `*is_complete` is false if a row has to be tried again. */
static bool relay_rows(struct relay_batch *batch, bool *is_complete, warren_error *error) {
    if (!outbox_read(batch->connection, batch->most_rows, MOST_BYTES, add_row, batch, error))
        return false;
    if (!batch->count)
        return true;
    const bool are_sent = send_rows(batch, error);
    *is_complete = await_confirms(batch, error) && are_sent;
    list_confirmed(batch);
    return delete_confirmed(batch, error) && set_aside(batch, error);
}

/* A database that can be read but not written must not have the same rows sent for ever. */
bool relay_batch_run(struct relay_batch *batch, bool *was_empty, warren_error *error) {
    struct sql_connection *connection = batch->connection;
    const bool only_deletes = batch->undeleted[0] != '\0';
    bool is_complete = true;
    batch->count = batch->bytes = 0;
    const bool is_changed =
        only_deletes ? delete_confirmed(batch, error) : relay_rows(batch, &is_complete, error);
    const bool is_committed =
        connection->driver->unlock_outbox(connection, is_changed ? error : NULL) && is_changed;
    if (is_committed)
        batch->undeleted[0] = '\0';
    *was_empty = !only_deletes && !batch->count;
    for (size_t i = 0; i < batch->count; i++)
        outbox_row_free(batch->rows[i]);
    return is_committed && is_complete;
}
