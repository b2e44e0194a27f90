/* What warren-sqlite and warren-postgres give the implementation that they share. One thread at a
 * time uses a connection. The three libraries are released together, so this may change. */
#ifndef DATABASE_DRIVER_H
#define DATABASE_DRIVER_H

#include <stdatomic.h>
#include <warren/database.h>

/* Raise it with any change to this file. */
enum { DRIVER_VERSION = 1 };

/* The most parameters, and the most columns, that a statement has. */
enum { SQL_MOST_VALUES = 20 };

enum sql_kind { SQL_NULL, SQL_INTEGER, SQL_TEXT, SQL_BYTES };

/* A parameter or a column. A column's text is followed by a zero byte. */
struct sql_value {
    enum sql_kind kind;
    int64_t integer;
    const char *data;
    size_t size;
};

/* It must be static, since a driver may keep it prepared under its address. Parameters are $1, $2
 * and so on. */
struct sql_statement {
    const char *sqlite;
    const char *postgres; /* NULL if it is the same. */
};

/* The columns are borrowed until it returns. It must not use the connection. Returns whether it
 * wants another row. */
typedef bool sql_row_callback(const struct sql_value *columns, void *state);

struct sql_query {
    const struct sql_statement *statement;
    const struct sql_value *parameters;
    size_t parameter_count;
    sql_row_callback *on_row; /* Optional. */
    void *state;
    int64_t
        *changes; /* Optional. Gets the number of rows that were inserted, updated or deleted. */
};

/* A driver's own struct starts with this. */
struct sql_connection {
    const struct sql_driver *driver;
};

/* An error is `retryable` if the database is busy, away or full: see errors.h. */
struct sql_driver {
    unsigned version;
    bool (*run)(struct sql_connection *connection, const struct sql_query *query,
                warren_error *error);
    /* Any number of statements, with no parameters. */
    bool (*run_script)(struct sql_connection *connection, const struct sql_statement *script,
                       warren_error *error);
    /* Optional. Connects again if the connection is lost, and says whether it did. */
    bool (*reconnect)(struct sql_connection *connection, bool *is_new, warren_error *error);
    /* Starts a transaction that may write, and that only `commit` can commit. If it fails, it
     * leaves none of its own open. */
    bool (*begin)(struct sql_connection *connection, warren_error *error);
    /* Whether that transaction is open and may commit, after the application's statements. */
    bool (*check)(struct sql_connection *connection, warren_error *error);
    bool (*commit)(struct sql_connection *connection, warren_error *error);
    /* Does nothing if no transaction is open. */
    void (*roll_back)(struct sql_connection *connection);
    /* Frees it. The application's own connection stays open. */
    void (*close)(struct sql_connection *connection);

    /* Returns a new connection to the same database, for a relay. Only that has the rest. Once
     * `is_stopping` is set, it waits no more than a moment for the database. */
    struct sql_connection *(*open_for_relay)(struct sql_connection *connection,
                                             const atomic_bool *is_stopping, warren_error *error);
    /* Keeps other relays out, if none is in. It does not hold up those who insert rows. The lock
     * ends with the program. */
    bool (*lock_outbox)(struct sql_connection *connection, bool *is_locked, warren_error *error);
    /* Before the first change under that lock. */
    bool (*begin_changes)(struct sql_connection *connection, warren_error *error);
    /* Commits any changes, and gives the lock up. */
    bool (*unlock_outbox)(struct sql_connection *connection, warren_error *error);
    /* Returns when a row may have been committed, when `wake` is readable, or after the timeout. */
    void (*await_commit)(struct sql_connection *connection, int wake, int timeout_ms);
};

#pragma GCC visibility push(default)

/* Takes `connection`, which is NULL if the driver has failed. */
warren_database *warren_private_database_open(warren_process *process,
                                              struct sql_connection *connection,
                                              const warren_database_options *options,
                                              warren_error *error);

/* NULL unless the database has that driver. */
struct sql_connection *warren_private_database_connection(const warren_database *database,
                                                          const struct sql_driver *driver);

#pragma GCC visibility pop

#endif
