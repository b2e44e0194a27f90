/* The library warren-postgres: an outbox, an inbox, schedules and workflows in your PostgreSQL
 * database, version 13 or later. */
#ifndef WARREN_POSTGRES_H
#define WARREN_POSTGRES_H

#include <libpq-fe.h>
#include <warren/database.h>
#include <warren/outbox.h>
#include <warren/schedule.h>
#include <warren/warren.h>
#include <warren/workflow.h>

WARREN_BEGIN_API

/* Returns a new database for `process`, and creates Warren's tables if its search_path has none. It
 * borrows `connection` until it is closed. That must be connected, with no open transaction. If it
 * is lost, Warren calls PQreset before its next transaction, so give it a connect_timeout. */
warren_database *warren_postgres_open(warren_process *process, PGconn *connection,
                                      const warren_database_options *options, warren_error *error);

/* Returns the database's connection (borrowed), or NULL if it is not PostgreSQL's. */
PGconn *warren_postgres_connection(const warren_database *database);

WARREN_END_API

#endif
