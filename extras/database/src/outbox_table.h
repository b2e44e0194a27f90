/* The table warren_outbox, as its writers and its relay see it. */
#ifndef DATABASE_OUTBOX_TABLE_H
#define DATABASE_OUTBOX_TABLE_H

#include "schema.h"

extern const struct table outbox_table;

/* The values of the column `kind`. */
#define KIND_PUBLISH "publish"
#define KIND_EMIT "emit"
#define KIND_SEND "send"
#define KIND_QUEUE "queue"
#define KIND_FOREIGN_QUEUE "foreign_queue"

/* The columns that make a message. Those up to COLUMN_SPACE are short text. */
enum outbox_column {
    COLUMN_KIND,
    COLUMN_DESTINATION,
    COLUMN_DIALECT,
    COLUMN_TOPIC,
    COLUMN_SUB_TYPE,
    COLUMN_ORIGIN,
    COLUMN_ORIGIN_TYPE,
    COLUMN_MESSAGE_ID,
    COLUMN_CONTENT_TYPE,
    COLUMN_SPACE,
    COLUMN_PROPERTIES,
    COLUMN_HEADERS,
    COLUMN_DELIVER_AT,
    COLUMN_CREATED_AT,
    COLUMN_BODY,
    COLUMN_BODY_BYTES,
    COLUMN_ID, /* Only when a row is read. */
};

enum { SHORT_COLUMN_COUNT = COLUMN_SPACE + 1 };

extern const char *const outbox_short_column_names[SHORT_COLUMN_COUNT];

bool outbox_insert(struct sql_connection *connection, const struct sql_value row[COLUMN_ID],
                   warren_error *error);

/* Reads the first rows that wait, in order. The callback should stop at `most_bytes` of bodies. */
bool outbox_read(struct sql_connection *connection, size_t most_rows, size_t most_bytes,
                 sql_row_callback *on_row, void *state, warren_error *error);

/* `ids` is a JSON array. */
bool outbox_delete(struct sql_connection *connection, const char *ids, warren_error *error);
bool outbox_set_aside(struct sql_connection *connection, int64_t id, const char *reason,
                      warren_error *error);

/* Gives the rows that wait, those that are set aside, and when the oldest that waits was made. */
bool outbox_count(struct sql_connection *connection, sql_row_callback *on_row, void *state,
                  warren_error *error);

#endif
