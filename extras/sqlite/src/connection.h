/* A connection to SQLite, and its statements. One thread at a time uses it. */
#ifndef SQLITE_CONNECTION_H
#define SQLITE_CONNECTION_H

#include "driver.h"

#include <sqlite3.h>

struct sqlite_connection {
    struct sql_connection base;
    sqlite3 *handle;
    struct prepared *prepared; /* By statement. */
};

static inline struct sqlite_connection *sqlite_of(struct sql_connection *connection) {
    return (struct sqlite_connection *)connection;
}

/* These are as in struct sql_driver. */
bool sqlite_run(struct sql_connection *connection, const struct sql_query *query,
                warren_error *error);
bool sqlite_run_script(struct sql_connection *connection, const struct sql_statement *script,
                       warren_error *error);
bool sqlite_begin(struct sql_connection *connection, warren_error *error);
bool sqlite_check(struct sql_connection *connection, warren_error *error);
bool sqlite_commit(struct sql_connection *connection, warren_error *error);
void sqlite_roll_back(struct sql_connection *connection);

/* Finalises the statements that it has prepared, so that the handle can be closed. */
void sqlite_forget_statements(struct sqlite_connection *connection);

/* Reports the handle's last error. */
bool sqlite_fail(sqlite3 *handle, warren_error *error);

#endif
