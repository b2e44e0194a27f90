/* A row of the outbox that a relay has read, as a message and its address. The relay's thread owns
 * it. */
#ifndef DATABASE_OUTBOX_ROW_H
#define DATABASE_OUTBOX_ROW_H

#include "outbox_table.h"

#include <warren/future.h>

struct outbox_row {
    int64_t id;
    const char *text[SHORT_COLUMN_COUNT]; /* By enum outbox_column. Each may be NULL. */
    int64_t deliver_at_ms;
    warren_message *message;         /* Until it is sent. It has a fault if the row is bad. */
    struct destination *destination; /* These two are set when it is sent. */
    warren_future *outcome;
    char *reason; /* Set if it can never be sent. */
    char storage[];
};

/* Any program may have written the columns. Returns NULL only if out of memory. */
struct outbox_row *outbox_row_new(const struct sql_value *columns);
void outbox_row_free(struct outbox_row *row);

#endif
