/* Makes a database of the application's libpq connection, on the thread that is using it. */
#include <warren/postgres.h>

#include "connection.h"
#include "errors.h"
#include "relay_connection.h"

#include <libpq-events.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_SERVER_VERSION = 130000 };

struct borrowed_connection {
    struct postgres_connection postgres;
    warren_error last_error; /* Of any statement, the application's too. */
    bool has_idled_out;      /* That error says that the server has ended an idle transaction. */
};

static struct borrowed_connection *borrowed_of(struct sql_connection *connection) {
    return (struct borrowed_connection *)connection;
}

/* libpq shows each result here. So Warren can tell a deadlock from a handler's own mistake,
 * although the handler keeps its results to itself. */
static int on_event(PGEventId id, void *information, void *unused) {
    static const char after_an_error[] = "25P02";
    static const char idle_in_transaction[] = "25P03";
    if (id == PGEVT_RESULTCREATE) {
        const PGEventResultCreate *event = information;
        struct borrowed_connection *connection = PQinstanceData(event->conn, on_event);
        const char *sqlstate = PQresultErrorField(event->result, PG_DIAG_SQLSTATE);
        if (connection && sqlstate && strcmp(sqlstate, after_an_error) != 0) {
            postgres_fail(&connection->postgres, event->result, &connection->last_error);
            connection->has_idled_out = strcmp(sqlstate, idle_in_transaction) == 0;
        }
    } else if (id == PGEVT_CONNDESTROY) {
        const PGEventConnDestroy *event = information;
        struct borrowed_connection *connection = PQinstanceData(event->conn, on_event);
        if (connection)
            connection->postgres.handle = NULL;
    }
    return true;
}

/* ---- Transactions ---- */

static bool has_transaction(const struct postgres_connection *connection) {
    const PGTransactionStatusType status = PQtransactionStatus(connection->handle);
    return status == PQTRANS_INTRANS || status == PQTRANS_INERROR;
}

static bool reconnect(struct sql_connection *base, bool *is_new, warren_error *error) {
    struct postgres_connection *connection = postgres_of(base);
    *is_new = postgres_is_lost(connection) && !has_transaction(connection);
    return !*is_new || postgres_reset(connection, error);
}

/* A cursor WITH HOLD is read when its transaction commits, and reading this one fails. So a COMMIT
 * of the application's rolls back, and only Warren's, which first closes the cursor, succeeds. */
static bool begin(struct sql_connection *base, warren_error *error) {
    static const struct sql_statement statement = {
        "BEGIN; DECLARE warren_guard NO SCROLL CURSOR WITH HOLD FOR "
        "SELECT pg_catalog.current_setting('only Warren may commit this transaction')"};
    if (has_transaction(postgres_of(base)))
        return fail(error, DATABASE_BUSY, "the application has left a transaction open");
    borrowed_of(base)->last_error.kind = WARREN_OK;
    borrowed_of(base)->has_idled_out = false;
    if (postgres_run_script(base, &statement, error))
        return true;
    postgres_roll_back(base);
    return false;
}

static bool commit(struct sql_connection *base, warren_error *error) {
    static const struct sql_statement statement = {"CLOSE warren_guard; COMMIT"};
    return postgres_run_script(base, &statement, error);
}

static bool check(struct sql_connection *base, warren_error *error) {
    struct borrowed_connection *connection = borrowed_of(base);
    const warren_error *last = &connection->last_error;
    switch (PQtransactionStatus(connection->postgres.handle)) {
    case PQTRANS_INTRANS:
        return true;
    case PQTRANS_INERROR:
        return last->kind ? fail_with(error, last)
                          : fail(error, DATABASE_REFUSED, "a statement has failed");
    case PQTRANS_IDLE:
        return fail(error, WRONG_STATE,
                    "a COMMIT or ROLLBACK of the application's has ended Warren's transaction");
    case PQTRANS_ACTIVE:
        return fail(error, WRONG_STATE, "the application has not read all of a command's results");
    default:
        return connection->has_idled_out ? fail_with(error, last)
                                         : postgres_fail(&connection->postgres, NULL, error);
    }
}

/* ---- Opening and closing ---- */

static void close_connection(struct sql_connection *base) {
    PQsetInstanceData(postgres_of(base)->handle, on_event, NULL);
    free(postgres_of(base)->search_path);
    free(base);
}

static const struct sql_driver driver = {
    .version = DRIVER_VERSION,
    .run = postgres_run,
    .run_script = postgres_run_script,
    .reconnect = reconnect,
    .begin = begin,
    .check = check,
    .commit = commit,
    .roll_back = postgres_roll_back,
    .close = close_connection,
    .open_for_relay = postgres_open_for_relay,
};

static bool check_handle(PGconn *handle, warren_error *error) {
    if (!handle_is_given(handle, "connection", error))
        return false;
    if (PQstatus(handle) != CONNECTION_OK)
        return postgres_fail(&(struct postgres_connection){.handle = handle}, NULL, error);
    if (PQserverVersion(handle) < LEAST_SERVER_VERSION)
        return fail(error, CONFLICT, "Warren needs PostgreSQL 13 or later, and this is %s",
                    PQparameterStatus(handle, "server_version"));
    if (PQinstanceData(handle, on_event))
        return fail(error, WRONG_STATE, "another process's database is using the connection");
    return PQtransactionStatus(handle) == PQTRANS_IDLE ||
           fail(error, WRONG_STATE, "the connection has an open transaction");
}

static bool copy_search_path(const struct sql_value *columns, void *connection) {
    postgres_of(connection)->search_path = strdup(columns[0].data);
    return false;
}

/* libpq cannot forget a callback, so it refuses this one if an earlier database has left it. */
static bool set_up(struct postgres_connection *connection, warren_error *error) {
    static const struct sql_statement select = {"SELECT pg_catalog.current_setting('search_path')"};
    PQregisterEventProc(connection->handle, on_event, "warren", NULL);
    return postgres_run(
               &connection->base,
               &(struct sql_query){&select, .on_row = copy_search_path, .state = connection},
               error) &&
           ((connection->search_path &&
             PQsetInstanceData(connection->handle, on_event, connection)) ||
            fail_no_memory(error));
}

static struct sql_connection *borrow(PGconn *handle, warren_error *error) {
    struct borrowed_connection *connection = malloc(sizeof *connection);
    if (!connection) {
        fail_no_memory(error);
        return NULL;
    }
    *connection = (struct borrowed_connection){.postgres = {{&driver}, handle}};
    if (set_up(&connection->postgres, error))
        return &connection->postgres.base;
    close_connection(&connection->postgres.base);
    return NULL;
}

warren_database *warren_postgres_open(warren_process *process, PGconn *connection,
                                      const warren_database_options *options, warren_error *error) {
    if (!handle_is_given(process, "process", error) || !check_handle(connection, error))
        return NULL;
    return warren_private_database_open(process, borrow(connection, error), options, error);
}

PGconn *warren_postgres_connection(const warren_database *database) {
    struct sql_connection *connection = warren_private_database_connection(database, &driver);
    return connection ? postgres_of(connection)->handle : NULL;
}
