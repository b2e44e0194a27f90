/* The database that --db names, behind one interface for SQLite and PostgreSQL. Main thread. */
#ifndef CLI_OUTBOX_DATABASE_H
#define CLI_OUTBOX_DATABASE_H

#include "report.h"

#include <warren/process.h>

/* Gets a row's columns as text, each of which may be NULL. */
typedef void row_callback(const char *const *columns, void *state);

enum { MOST_COLUMNS = 4 };

/* A program has one connection, which the driver keeps. */
struct outbox_driver {
    /* Prints its own error, which never holds a password. */
    enum exit_status (*connect)(const char *address, bool may_create);
    /* Runs a query with up to MOST_COLUMNS columns. It prints its own error too. */
    bool (*query)(const char *sql, row_callback *on_row, void *state);
    /* Creates the missing tables. If `process` has a node, a relay runs until it closes. */
    bool (*attach)(warren_process *process, warren_error *error);
    /* Follows the close of that process, and also a `connect` that failed. */
    void (*disconnect)(void);
    const char *find_outbox; /* A query that returns a row if warren_outbox exists. */
};

extern const struct outbox_driver sqlite_driver;
extern const struct outbox_driver postgres_driver;

typedef enum exit_status outbox_action(const struct outbox_driver *driver);

/* Connects to `address`, or if that is NULL to WARREN_DB, and runs `action`. warren-outbox has this
 * function from outbox_database.c, and warren from outbox_launcher.c. */
enum exit_status outbox_database_run(const char *address, bool may_create, outbox_action *action);

#endif
