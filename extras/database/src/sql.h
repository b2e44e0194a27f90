/* Running statements on a connection, whose thread the caller is. Values go only as parameters. */
#ifndef DATABASE_SQL_H
#define DATABASE_SQL_H

#include "driver.h"

#include <string.h>

#define LENGTH_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline struct sql_value sql_integer(int64_t value) {
    return (struct sql_value){.kind = SQL_INTEGER, .integer = value};
}

/* These two give SQL's NULL for a NULL pointer. Text must be UTF-8: see sql_check_text. */
static inline struct sql_value sql_text(const char *text) {
    return text ? (struct sql_value){.kind = SQL_TEXT, .data = text, .size = strlen(text)}
                : (struct sql_value){0};
}

static inline struct sql_value sql_bytes(const void *data, size_t size) {
    return data ? (struct sql_value){.kind = SQL_BYTES, .data = data, .size = size}
                : (struct sql_value){0};
}

/* The first fields of a query, as in sql_run(connection, &(struct sql_query){SQL_WITH(...)}). */
#define SQL_WITH(statement_, parameters_)                                                          \
    .statement = &(statement_), .parameters = (parameters_),                                       \
    .parameter_count = LENGTH_OF(parameters_)

static inline bool sql_run(struct sql_connection *connection, const struct sql_query *query,
                           warren_error *error) {
    return connection->driver->run(connection, query, error);
}

/* A row callback that stores the first column of the first row in an int64_t. NULL is 0. */
bool sql_read_integer(const struct sql_value *columns, void *integer);

/* Refuses text that is not UTF-8, or is longer than WARREN_NAME_MAX. Accepts NULL. */
bool sql_check_text(const char *text, const char *what, warren_error *error);

/* Copies `text`, with a question mark for each byte that is not part of a UTF-8 character. */
void sql_copy_text(char *buffer, size_t size, const char *text);

#endif
