/* The connection of `warren outbox` to a PostgreSQL server. Main thread. */
#include "outbox_database.h"

#include <stdlib.h>
#include <string.h>
#include <warren/postgres.h>

static PGconn *connection;

/* libpq's later lines are hints, or repeat the statement. */
static bool report_failure(const char *what) {
    const char *text = PQerrorMessage(connection);
    return complain("cannot %s the database: %.*s", what, (int)strcspn(text, "\n"), text);
}

/* If a password holds a bare "@" or "/", libpq takes a part of it for the host, the port or the
 * database, and names that in its errors. */
static bool has_stray_at_sign(const char *url) {
    const char *rest = strstr(url, "://") + strlen("://");
    const char *end_of_user = rest + strcspn(rest, "@/");
    if (*end_of_user == '@')
        rest = end_of_user + 1;
    return rest[strcspn(rest, "@?")] == '@';
}

/* libpq's own message about a malformed URL quotes it, with the password. */
static bool is_well_formed(const char *url) {
    PQconninfoOption *settings = PQconninfoParse(url, NULL);
    const bool is_parsed = settings != NULL;
    PQconninfoFree(settings);
    return is_parsed && !has_stray_at_sign(url);
}

/* The URL comes last, so its settings win. libpq skips a NULL value. */
static enum exit_status connect_to_server(const char *url, bool may_create) {
    if (!is_well_formed(url)) {
        complain("the database's URL is malformed, or has a parameter that libpq does not know; "
                 "in a password, write @ as %%40, / as %%2F and %% as %%25");
        return EXIT_USAGE;
    }
    const char *const names[] = {"connect_timeout", "fallback_application_name", "dbname", NULL};
    const char *const values[] = {getenv("PGCONNECT_TIMEOUT") ? NULL : "5", "warren", url, NULL};
    connection = PQconnectdbParams(names, values, true);
    if (PQstatus(connection) == CONNECTION_OK && PQsetClientEncoding(connection, "UTF8") == 0)
        return EXIT_DONE;
    report_failure("connect to");
    return EXIT_BROKER;
}

static bool query(const char *sql, row_callback *on_row, void *state) {
    PGresult *result = PQexec(connection, sql);
    const bool is_read = PQresultStatus(result) == PGRES_TUPLES_OK || report_failure("read");
    for (int row = 0; is_read && row < PQntuples(result); row++) {
        const char *columns[MOST_COLUMNS] = {0};
        for (int i = 0; i < MOST_COLUMNS && i < PQnfields(result); i++)
            columns[i] = PQgetisnull(result, row, i) ? NULL : PQgetvalue(result, row, i);
        on_row(columns, state);
    }
    PQclear(result);
    return is_read;
}

static bool attach(warren_process *process, warren_error *error) {
    return warren_postgres_open(process, connection, NULL, error) != NULL;
}

static void disconnect(void) {
    PQfinish(connection);
}

const struct outbox_driver postgres_driver = {
    .connect = connect_to_server,
    .query = query,
    .attach = attach,
    .disconnect = disconnect,
    .find_outbox = "SELECT 1 WHERE pg_catalog.to_regclass('warren_outbox') IS NOT NULL",
};
