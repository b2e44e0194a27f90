/* Begins and ends Warren's transactions, and remembers the first thing to go wrong in one. */
#include "transaction.h"

#include "errors.h"
#include "sql.h"

static _Thread_local warren_database *current;

warren_database *warren_database_current(void) {
    return current;
}

static bool reconnect(warren_database *database, warren_error *error) {
    struct sql_connection *connection = database->connection;
    bool is_new = false;
    if (connection->driver->reconnect && !connection->driver->reconnect(connection, &is_new, error))
        return false;
    if (!database->reconnected || !(is_new || database->is_unprepared))
        return true;
    warren_error cause = {0};
    database->is_unprepared = !database->reconnected(database, database->state, &cause);
    return !database->is_unprepared ||
           fail(error, DATABASE_AWAY, "its new connection could not be set up: %s", cause.message);
}

bool transaction_begin(warren_database *database, warren_error *error) {
    if (!database_is_usable(database, error) || !reconnect(database, error) ||
        !database->connection->driver->begin(database->connection, error))
        return false;
    database->is_in_transaction = true;
    database->failure.kind = WARREN_OK;
    database->outer = current;
    current = database;
    return true;
}

bool transaction_check(warren_database *database, warren_error *error) {
    struct sql_connection *connection = database->connection;
    return !database->is_in_transaction ||
           (database->failure.kind == WARREN_OK &&
            connection->driver->check(connection, &database->failure)) ||
           fail_with(error, &database->failure);
}

bool transaction_fail(warren_database *database, const warren_error *cause, warren_error *error) {
    if (database->is_in_transaction && database->failure.kind == WARREN_OK)
        database->failure = *cause;
    return fail_with(error, cause);
}

static bool run_or_fail(warren_database *database, const struct sql_statement *statement,
                        warren_error *error) {
    warren_error cause = {0};
    return sql_run(database->connection, &(struct sql_query){statement}, &cause) ||
           transaction_fail(database, &cause, error);
}

bool transaction_set_savepoint(warren_database *database, warren_error *error) {
    static const struct sql_statement save = {"SAVEPOINT warren_step"};
    return transaction_check(database, error) && run_or_fail(database, &save, error);
}

bool transaction_roll_back_to_savepoint(warren_database *database, warren_error *error) {
    static const struct sql_statement undo = {"ROLLBACK TO SAVEPOINT warren_step"};
    if (!transaction_check(database, NULL) && database->failure.retryable)
        return fail_with(error, &database->failure);
    const warren_error earlier = database->failure;
    database->failure.kind = WARREN_OK;
    if (run_or_fail(database, &undo, error))
        return true;
    /* The savepoint has gone with the transaction, and the first failure says why. */
    if (earlier.kind != WARREN_OK && !database->failure.retryable)
        database->failure = earlier;
    return fail_with(error, &database->failure);
}

static void leave(warren_database *database) {
    database->is_in_transaction = false;
    current = database->outer;
}

bool transaction_commit(warren_database *database, warren_error *error) {
    const bool may_commit = transaction_check(database, error);
    leave(database);
    if (may_commit && database->connection->driver->commit(database->connection, error))
        return true;
    database->connection->driver->roll_back(database->connection);
    return false;
}

bool transaction_roll_back(warren_database *database, warren_error *error) {
    const bool must_wait = !transaction_check(database, NULL) && database->failure.retryable;
    leave(database);
    database->connection->driver->roll_back(database->connection);
    return !must_wait || fail_with(error, &database->failure);
}
