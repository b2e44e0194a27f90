/* The connection of `warren outbox` to a SQLite file. Main thread. */
#include "outbox_database.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>
#include <warren/sqlite.h>

enum { BUSY_TIMEOUT_MS = 5000, RETRY_MS = 10 };

static sqlite3 *connection;

/* Both sqlite:/data/a.db and sqlite:///data/a.db are absolute. */
static const char *path_of(const char *address) {
    const char *path = strchr(address, ':') + 1;
    return strncmp(path, "//", 2) == 0 ? path + 2 : path;
}

/* When two programs change the mode at once, SQLite fails one without its busy handler. */
static bool use_write_ahead_log(void) {
    for (int waited_ms = 0;; waited_ms += sqlite3_sleep(RETRY_MS)) {
        const int code = sqlite3_exec(connection, "PRAGMA journal_mode = WAL", NULL, NULL, NULL);
        if (code != SQLITE_BUSY || waited_ms >= BUSY_TIMEOUT_MS)
            return code == SQLITE_OK;
    }
}

/* SQLite reads nothing until the first statement. "./" stops it from taking a name for a URI. */
static bool open_file(const char *path, bool is_new) {
    char name[PATH_MAX + sizeof "./"];
    snprintf(name, sizeof name, "%s%s", *path == '/' ? "" : "./", path);
    const int flags = SQLITE_OPEN_READWRITE | (is_new ? SQLITE_OPEN_CREATE : 0);
    return sqlite3_open_v2(name, &connection, flags, NULL) == SQLITE_OK &&
           sqlite3_busy_timeout(connection, BUSY_TIMEOUT_MS) == SQLITE_OK &&
           (!is_new || use_write_ahead_log()) &&
           sqlite3_exec(connection, "PRAGMA schema_version", NULL, NULL, NULL) == SQLITE_OK;
}

static enum exit_status report_open_failure(const char *path) {
    const int code = sqlite3_errcode(connection);
    const int cause = code == SQLITE_CANTOPEN ? sqlite3_system_errno(connection) : 0;
    complain("cannot open %s: %s", path, cause ? strerror(cause) : sqlite3_errmsg(connection));
    if (cause == ENOENT)
        return EXIT_NOT_FOUND;
    return code == SQLITE_NOTADB || cause == EISDIR ? EXIT_USAGE : EXIT_BROKER;
}

static enum exit_status connect_to_file(const char *address, bool may_create) {
    const char *path = path_of(address);
    if (!*path || strcmp(path, ":memory:") == 0 || strcmp(path, "/:memory:") == 0) {
        complain("an outbox needs a file, as in sqlite:shop.db");
        return EXIT_USAGE;
    }
    const bool is_new = access(path, F_OK) != 0 && errno == ENOENT;
    if (is_new && !may_create) {
        complain("there is no file %s; `warren outbox init` creates one", path);
        return EXIT_NOT_FOUND;
    }
    return open_file(path, is_new) ? EXIT_DONE : report_open_failure(path);
}

static bool query(const char *sql, row_callback *on_row, void *state) {
    sqlite3_stmt *statement = NULL;
    int code = sqlite3_prepare_v2(connection, sql, -1, &statement, NULL);
    while (statement && (code = sqlite3_step(statement)) == SQLITE_ROW) {
        const char *columns[MOST_COLUMNS] = {0};
        for (int i = 0; i < MOST_COLUMNS && i < sqlite3_column_count(statement); i++)
            columns[i] = (const char *)sqlite3_column_text(statement, i);
        on_row(columns, state);
    }
    if (code != SQLITE_DONE)
        complain("cannot read the database: %s", sqlite3_errmsg(connection));
    sqlite3_finalize(statement);
    return code == SQLITE_DONE;
}

static bool attach(warren_process *process, warren_error *error) {
    return warren_sqlite_open(process, connection, NULL, error) != NULL;
}

static void disconnect(void) {
    sqlite3_close(connection);
}

const struct outbox_driver sqlite_driver = {
    .connect = connect_to_file,
    .query = query,
    .attach = attach,
    .disconnect = disconnect,
    .find_outbox = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'warren_outbox'",
};
