/* Connections and plain statements for tests, on either database. */
#include "database/store.h"

#include "core/text.h"
#include "support/proxy.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SQLITE_PREFIX "sqlite:"

enum { TEXT_SIZE = 4096, DECIMAL = 10 };

static char addresses[ENGINE_COUNT][PATH_MAX];
static pid_t makers[ENGINE_COUNT];
static _Thread_local char first_value[TEXT_SIZE];

static const char *server_url(void) {
    const char *url = getenv("WARREN_TEST_POSTGRES_URL");
    ck_assert_msg(url, "WARREN_TEST_POSTGRES_URL is not set: use scripts/test or scripts/postgres");
    return url;
}

/* ---- Each test's own database ---- */

/* The schema goes with the server. */
static void remove_files(void) {
    char pattern[PATH_MAX];
    glob_t found;
    text_format(pattern, sizeof pattern, "%s*", addresses[ON_SQLITE] + strlen(SQLITE_PREFIX));
    if (getpid() != makers[ON_SQLITE] || glob(pattern, 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        unlink(found.gl_pathv[i]);
    globfree(&found);
}

static void make_file(void) {
    text_format(addresses[ON_SQLITE], PATH_MAX, SQLITE_PREFIX P_tmpdir "/warren-%s.db",
                test_space());
    ck_assert_int_eq(atexit(remove_files), 0);
}

static void make_schema(void) {
    const struct store store = {.postgres = PQconnectdb(server_url())};
    store_run(store, "CREATE SCHEMA %s", test_space());
    store_close(store);
    text_format(addresses[ON_POSTGRES], PATH_MAX, "%s?options=-csearch_path%%3D%s", server_url(),
                test_space());
}

const char *store_address(int engine) {
    if (!makers[engine]) {
        makers[engine] = getpid();
        (engine == ON_SQLITE ? make_file : make_schema)();
    }
    return addresses[engine];
}

/* ---- Connections ---- */

static struct store open_postgres(const char *port) {
    const struct store store = {
        .postgres = PQconnectdbParams((const char *[]){"dbname", "port", NULL},
                                      (const char *[]){store_address(ON_POSTGRES), port}, true)};
    ck_assert_msg(PQstatus(store.postgres) == CONNECTION_OK, "%s", store_error(store));
    return store;
}

struct store store_open(int engine) {
    if (engine == ON_POSTGRES)
        return open_postgres(NULL);
    struct store store = {0};
    ck_assert_int_eq(sqlite3_open(store_address(engine) + strlen(SQLITE_PREFIX), &store.sqlite),
                     SQLITE_OK);
    sqlite3_busy_timeout(store.sqlite, PATIENCE_MS);
    /* A change of the journal mode does not wait for other connections. */
    assert_eventually(store_try(store, "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF"));
    return store;
}

struct store store_open_through_proxy(struct proxy **proxy) {
    char text[TEXT_SIZE];
    if (!*proxy) {
        const struct store direct = open_postgres(NULL);
        text_format(text, sizeof text, "amqp://%s:%s", PQhost(direct.postgres),
                    PQport(direct.postgres));
        store_close(direct);
        *proxy = proxy_open(text);
    }
    text_format(text, sizeof text, "%ld",
                strtol(strrchr(proxy_url(*proxy), ':') + 1, NULL, DECIMAL));
    return open_postgres(text);
}

void store_close(struct store store) {
    PQfinish(store.postgres);
    ck_assert_int_eq(sqlite3_close(store.sqlite), SQLITE_OK);
}

warren_database *store_try_attach(struct store store, warren_process *process,
                                  const warren_database_options *options, warren_error *error) {
    return store.sqlite ? warren_sqlite_open(process, store.sqlite, options, error)
                        : warren_postgres_open(process, store.postgres, options, error);
}

warren_database *store_attach(struct store store, warren_process *process,
                              const warren_database_options *options) {
    warren_error error = {0};
    warren_database *database = store_try_attach(store, process, options, &error);
    assert_ok(database, &error);
    return database;
}

struct store store_current(void) {
    const warren_database *database = warren_database_current();
    ck_assert_ptr_nonnull(database);
    return (struct store){warren_sqlite_connection(database), warren_postgres_connection(database)};
}

/* ---- Statements ---- */

const char *store_error(struct store store) {
    return store.sqlite ? sqlite3_errmsg(store.sqlite) : PQerrorMessage(store.postgres);
}

static int keep_first_value(void *has_one, int count, char **values, char **names) {
    if (!*(bool *)has_one && values[0])
        text_format(first_value, sizeof first_value, "%s", values[0]);
    *(bool *)has_one = true;
    return 0;
}

static bool run_text(struct store store, const char *text) {
    *first_value = '\0';
    if (store.sqlite)
        return sqlite3_exec(store.sqlite, text, keep_first_value, &(bool){false}, NULL) ==
               SQLITE_OK;
    PGresult *result = PQexec(store.postgres, text);
    const ExecStatusType status = PQresultStatus(result);
    if (PQntuples(result))
        text_format(first_value, sizeof first_value, "%s", PQgetvalue(result, 0, 0));
    PQclear(result);
    return status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK;
}

WARREN_PRINTF(3, 0)
static bool run(struct store store, bool may_fail, const char *format, va_list arguments) {
    char *text = NULL;
    ck_assert_int_ge(vasprintf(&text, format, arguments), 0);
    const bool is_done = run_text(store, text);
    ck_assert_msg(is_done || may_fail, "%.200s: %s", text, store_error(store));
    free(text);
    return is_done;
}

bool store_try(struct store store, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const bool is_done = run(store, true, format, arguments);
    va_end(arguments);
    return is_done;
}

void store_run(struct store store, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    run(store, false, format, arguments);
    va_end(arguments);
}

const char *store_text(struct store store, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    run(store, false, format, arguments);
    va_end(arguments);
    return first_value;
}

long store_integer(struct store store, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    run(store, false, format, arguments);
    va_end(arguments);
    return strtol(first_value, NULL, DECIMAL);
}
