/* A process's database: your own SQLite or PostgreSQL connection, in which Warren keeps an outbox,
 * an inbox, schedules and workflows. Open one with warren_sqlite_open or warren_postgres_open.
 *
 * Warren uses the connection on the process's control thread, for `transactional` handlers, jobs
 * and steps. A function that is given the database uses it too, in whatever transaction it has
 * open. So call those functions only where you could run a statement of your own. */
#ifndef WARREN_DATABASE_H
#define WARREN_DATABASE_H

#include <warren/process.h>

WARREN_BEGIN_API

/* A connection, as Warren uses it. A process can have one. */
typedef struct warren_database warren_database;

/* Prepares your statements and repeats your SET commands, on a connection that is new. If it fails,
 * the work waits, and it is called again. */
typedef bool warren_reconnect_callback(warren_database *database, void *state, warren_error *error);

typedef struct warren_database_options {
    /* How long the inbox keeps a message's id and its reply. A copy that comes later may be handled
     * again. Default 7 days. */
    uint64_t keep_ids_ms;
    /* Leaves the outbox to another relay, such as `warren outbox relay`. By default the database
     * runs one, on a thread and a connection of its own. That starts to send through the process at
     * once, so add the process's signing and interceptors first. A standalone process has none. */
    bool without_relay;
    /* Runs after Warren has connected to PostgreSQL again, before its next transaction. Warren
     * restores only the search_path. */
    warren_reconnect_callback *reconnected;
    void *state; /* Passed to `reconnected`. */
    WARREN_RESERVED;
} warren_database_options;

/* Gives the relay up to a second to send what is committed, and frees the database. What is left
 * stays in the outbox. The connection stays open: close it after this, or after the process. A
 * handler that calls this still commits when it returns. */
void warren_database_close(warren_database *database);

/* Returns the database of the running transactional handler, job or step (borrowed), or NULL. In a
 * worker pool, that is the worker's own. */
warren_database *warren_database_current(void);

WARREN_END_API

#endif
