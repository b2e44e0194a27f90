/* The application's side of a database, for tests that run on SQLite and on PostgreSQL alike. Each
 * test has a file or a schema of its own. Whatever goes wrong fails the test, unless a comment says
 * otherwise. One thread at a time uses a store. */
#ifndef DATABASE_STORE_H
#define DATABASE_STORE_H

#include "support/rig.h"

#include <warren/postgres.h>
#include <warren/sqlite.h>

enum test_engine { ON_SQLITE, ON_POSTGRES, ENGINE_COUNT };

/* Adds a test that runs once on each database, which it finds in `_i`. */
#define add_on_both_databases(tests, test) tcase_add_loop_test(tests, test, 0, ENGINE_COUNT)

/* One connection. One of the two is set. */
struct store {
    sqlite3 *sqlite;
    PGconn *postgres;
};

/* This test's database as `warren outbox --db` takes it (borrowed). The first call makes it, and it
 * is removed when that process exits. Children that are forked later share it. */
const char *store_address(int engine);

/* A new connection to it. Close it after the node. */
struct store store_open(int engine);
void store_close(struct store store);

/* The same through a TCP proxy (support/proxy.h), which the first call opens. */
struct proxy;
struct store store_open_through_proxy(struct proxy **proxy);

/* Gives the process the store as its database. `options` may be NULL. Only the second may fail. */
warren_database *store_attach(struct store store, warren_process *process,
                              const warren_database_options *options);
warren_database *store_try_attach(struct store store, warren_process *process,
                                  const warren_database_options *options, warren_error *error);

/* The connection of the running transactional handler, job or step. */
struct store store_current(void);

/* These run the formatted statements. The first returns false if one fails, and its cause is then
 * in store_error. */
bool store_try(struct store store, const char *format, ...) WARREN_PRINTF(2, 3);
void store_run(struct store store, const char *format, ...) WARREN_PRINTF(2, 3);
const char *store_error(struct store store);

/* The first column of the first row: "" or 0 if there is none, or it is NULL. The text is borrowed
 * until this thread's next call. */
const char *store_text(struct store store, const char *format, ...) WARREN_PRINTF(2, 3);
long store_integer(struct store store, const char *format, ...) WARREN_PRINTF(2, 3);

#endif
