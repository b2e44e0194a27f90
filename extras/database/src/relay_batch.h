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
};

/* `*count` gets the number of rows that were read. Returns false if one of them has to be tried
 * again, or the database fails. In either case the caller then unlocks the outbox. */
bool relay_batch_run(struct relay_batch *batch, size_t *count, warren_error *error);

#endif
