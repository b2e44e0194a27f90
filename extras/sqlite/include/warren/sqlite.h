/* The library warren-sqlite: an outbox, an inbox, schedules and workflows in your SQLite
 * database. */
#ifndef WARREN_SQLITE_H
#define WARREN_SQLITE_H

#include <sqlite3.h>
#include <warren/database.h>
#include <warren/outbox.h>
#include <warren/schedule.h>
#include <warren/warren.h>
#include <warren/workflow.h>

WARREN_BEGIN_API

/* Returns a new database for `process`, and creates Warren's tables if they are missing. It borrows
 * `connection` until it is closed. That must have no open transaction. If it has no busy timeout,
 * it gets one of 5 s. Warren takes its commit hook, and resets its statements at the end of each of
 * Warren's transactions. A relay needs a database that is a file. */
warren_database *warren_sqlite_open(warren_process *process, sqlite3 *connection,
                                    const warren_database_options *options, warren_error *error);

/* Returns the database's connection (borrowed), or NULL if it is not SQLite's. */
sqlite3 *warren_sqlite_connection(const warren_database *database);

WARREN_END_API

#endif
