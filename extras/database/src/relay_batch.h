/* One turn of a relay: it reads the first rows, sends them, and removes those that are confirmed.
 * On the relay's thread. */
#ifndef DATABASE_RELAY_BATCH_H
#define DATABASE_RELAY_BATCH_H

#include "destination.h"

/* A publisher's buffer holds a whole batch, so the relay never waits for room. */
enum { BATCH_MOST_ROWS = 4000 };

struct relay_batch {
    struct sql_connection *connection; /* It has locked the outbox. */
    struct destinations *destinations;
    const atomic_bool *is_stopping;
    size_t most_rows;

    struct outbox_row *rows[BATCH_MOST_ROWS];
    size_t count;
    size_t bytes;
    /* The ids that are confirmed and not yet deleted, as a JSON array, or "". */
    char undeleted[BATCH_MOST_ROWS * sizeof ",-9223372036854775808"];
};

/* It ends by unlocking the outbox. Returns false if a row has to be tried again, or the database
 * fails. */
bool relay_batch_run(struct relay_batch *batch, bool *was_empty, warren_error *error);

#endif
