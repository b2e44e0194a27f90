/* Begins and ends Warren's transactions, and remembers the first thing to go wrong in one. */
#include "transaction.h"

#include "errors.h"
#include "sql.h"

static _Thread_local warren_database *current;

warren_database *warren_database_current(void) {
    return current;
}

bool transaction_begin(warren_database *database, warren_error *error) {
    if (!database_is_usable(database, error) ||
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

static void leave(warren_database *database) {
    database->is_in_transaction = false;
    current = database->outer;
}

bool transaction_commit(warren_database *database, warren_error *error) {
    const bool may_commit = transaction_check(database, error);
    leave(database);
    if (may_commit)
        return sql_commit(database->connection, error);
    database->connection->driver->roll_back(database->connection);
    return false;
}

bool transaction_roll_back(warren_database *database, warren_error *error) {
    const bool must_wait = !transaction_check(database, NULL) && database->failure.retryable;
    leave(database);
    database->connection->driver->roll_back(database->connection);
    return !must_wait || fail_with(error, &database->failure);
}
