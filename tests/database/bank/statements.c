/* The worker's connection and its prepared statements. Main thread. */
#include "statements.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <warren/postgres.h>
#include <warren/sqlite.h>

#define SQLITE_PREFIX "sqlite:"

enum { NOT_FOUND = 404, INTERNAL = 500, DECIMAL = 10 };

/* Less than the test holds the write lock for, so that Warren has to do the waiting. */
enum { BUSY_TIMEOUT_MS = 50 };

static const struct {
    const char *name;
    int parameter_count;
    const char *text;
} statements[STATEMENT_COUNT] = {
    [DEBIT] = {"debit", 3,
               "UPDATE accounts SET balance = balance - $2, debits = debits + 1, "
               "redeliveries = redeliveries + $3 WHERE id = $1 RETURNING balance"},
    [CREDIT] = {"credit", 2,
                "UPDATE accounts SET balance = balance + $2 WHERE id = $1 RETURNING balance"},
    [COUNT_EVENT] = {"count_event", 2,
                     "INSERT INTO events (transfer, times, redeliveries) VALUES ($1, 1, $2) "
                     "ON CONFLICT (transfer) DO UPDATE SET times = events.times + 1 "
                     "RETURNING times"},
};

static sqlite3 *sqlite;
static sqlite3_stmt *compiled[STATEMENT_COUNT];
static PGconn *postgres;

static bool fail_for_no_row(enum statement statement, warren_error *error) {
    return warren_error_set(error, NOT_FOUND, NULL, "%s found no row", statements[statement].name);
}

/* ---- SQLite ---- */

static bool fail_on_sqlite(warren_error *error) {
    return warren_error_set(error, INTERNAL, NULL, "%s", sqlite3_errmsg(sqlite));
}

/* The test kills no machine, so a commit need not wait for the disk. */
static bool open_sqlite(const char *path, warren_error *error) {
    if (sqlite3_open(path, &sqlite) != SQLITE_OK ||
        sqlite3_busy_timeout(sqlite, BUSY_TIMEOUT_MS) != SQLITE_OK ||
        sqlite3_exec(sqlite, "PRAGMA synchronous = OFF", NULL, NULL, NULL) != SQLITE_OK)
        return fail_on_sqlite(error);
    for (int i = 0; i < STATEMENT_COUNT; i++)
        if (sqlite3_prepare_v2(sqlite, statements[i].text, -1, &compiled[i], NULL) != SQLITE_OK)
            return fail_on_sqlite(error);
    return true;
}

static bool run_on_sqlite(enum statement statement, const int64_t *parameters, int64_t *result,
                          warren_error *error) {
    static const char *const names[MOST_PARAMETERS] = {"$1", "$2", "$3"};
    sqlite3_stmt *query = compiled[statement];
    for (int i = 0; i < MOST_PARAMETERS; i++) /* SQLite ignores one that it does not have. */
        sqlite3_bind_int64(query, sqlite3_bind_parameter_index(query, names[i]), parameters[i]);
    const bool has_row = sqlite3_step(query) == SQLITE_ROW;
    if (has_row && result)
        *result = sqlite3_column_int64(query, 0);
    if (sqlite3_reset(query) != SQLITE_OK)
        return fail_on_sqlite(error);
    return has_row || fail_for_no_row(statement, error);
}

/* ---- PostgreSQL ---- */

static bool prepare_on_postgres(warren_database *database, void *unused, warren_error *error) {
    for (int i = 0; i < STATEMENT_COUNT; i++)
        PQclear(PQprepare(postgres, statements[i].name, statements[i].text, 0, NULL));
    return PQstatus(postgres) == CONNECTION_OK ||
           warren_error_set(error, INTERNAL, NULL, "%s", PQerrorMessage(postgres));
}

static bool run_on_postgres(enum statement statement, const int64_t *parameters, int64_t *result,
                            warren_error *error) {
    char texts[MOST_PARAMETERS][sizeof "-9223372036854775808"];
    const char *values[MOST_PARAMETERS];
    for (int i = 0; i < MOST_PARAMETERS; i++) {
        snprintf(texts[i], sizeof texts[i], "%" PRId64, parameters[i]);
        values[i] = texts[i];
    }
    PGresult *rows = PQexecPrepared(postgres, statements[statement].name,
                                    statements[statement].parameter_count, values, NULL, NULL, 0);
    const bool has_run = PQresultStatus(rows) == PGRES_TUPLES_OK;
    const bool has_row = PQntuples(rows) > 0;
    if (has_row && result)
        *result = strtoll(PQgetvalue(rows, 0, 0), NULL, DECIMAL);
    PQclear(rows);
    if (!has_run)
        return warren_error_set(error, INTERNAL, NULL, "%s", PQerrorMessage(postgres));
    return has_row || fail_for_no_row(statement, error);
}

/* ---- Either ---- */

bool statements_open(warren_process *process, const char *address, bool with_relay,
                     warren_error *error) {
    warren_database_options options = {.without_relay = !with_relay};
    if (strncmp(address, SQLITE_PREFIX, strlen(SQLITE_PREFIX)) == 0)
        return open_sqlite(address + strlen(SQLITE_PREFIX), error) &&
               warren_sqlite_open(process, sqlite, &options, error);
    postgres = PQconnectdb(address);
    prepare_on_postgres(NULL, NULL, NULL);
    options.reconnected = prepare_on_postgres;
    return warren_postgres_open(process, postgres, &options, error) != NULL;
}

void statements_close(void) {
    for (int i = 0; i < STATEMENT_COUNT; i++)
        sqlite3_finalize(compiled[i]);
    sqlite3_close(sqlite);
    PQfinish(postgres);
}

bool statement_run(enum statement statement, const int64_t parameters[MOST_PARAMETERS],
                   int64_t *result, warren_error *error) {
    return (sqlite ? run_on_sqlite : run_on_postgres)(statement, parameters, result, error);
}
