/* A connection to PostgreSQL, and its statements. One thread at a time uses it. */
#ifndef POSTGRES_CONNECTION_H
#define POSTGRES_CONNECTION_H

#include "driver.h"

#include <libpq-fe.h>

struct postgres_connection {
    struct sql_connection base;
    PGconn *handle;    /* NULL if the application has finished it. */
    char *search_path; /* As it was at the open. */
    bool must_reset;   /* It may look sound, but is of no use. */
    /* Waits until PQgetResult will not block. NULL to let it block. */
    bool (*await_result)(struct postgres_connection *connection, warren_error *error);
};

static inline struct postgres_connection *postgres_of(struct sql_connection *connection) {
    return (struct postgres_connection *)connection;
}

/* These are as in struct sql_driver. */
bool postgres_run(struct sql_connection *base, const struct sql_query *query, warren_error *error);
bool postgres_run_script(struct sql_connection *base, const struct sql_statement *script,
                         warren_error *error);
void postgres_roll_back(struct sql_connection *connection);

static inline bool postgres_is_lost(const struct postgres_connection *connection) {
    return connection->must_reset || PQstatus(connection->handle) != CONNECTION_OK;
}

/* Connects again, and restores the search path. */
bool postgres_reset(struct postgres_connection *connection, warren_error *error);
bool postgres_restore_search_path(struct postgres_connection *connection, warren_error *error);

/* Reports a result that is an error, or with NULL the connection's last error. */
bool postgres_fail(struct postgres_connection *connection, const PGresult *result,
                   warren_error *error);

#endif
