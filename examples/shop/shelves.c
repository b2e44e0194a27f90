/* The stock service's SQL. It is plain SQLite: Warren begins and commits the transactions. */
#include "shelves.h"

#include <stdio.h>

enum { NOT_FOUND = 404, INTERNAL = 500, BUSY_TIMEOUT_MS = 5000 };

static const char set_up[] =
    "PRAGMA journal_mode = WAL;"
    "PRAGMA synchronous = NORMAL;"
    "CREATE TABLE IF NOT EXISTS shelves ("
    "    item TEXT PRIMARY KEY, price INTEGER, available INTEGER, sold INTEGER, role TEXT);"
    "INSERT OR IGNORE INTO shelves VALUES"
    "    ('kettle', 35, 3, 0, 'customer'),"
    "    ('mug', 8, 40, 0, 'customer'),"
    "    ('roaster', 2400, 2, 0, 'trade')";

static bool fail(sqlite3 *connection, warren_error *error) {
    return warren_error_set(error, INTERNAL, NULL, "the stock's database: %s",
                            sqlite3_errmsg(connection));
}

sqlite3 *shelves_open(const char *path, warren_error *error) {
    sqlite3 *connection = NULL;
    if (sqlite3_open(path, &connection) == SQLITE_OK &&
        sqlite3_busy_timeout(connection, BUSY_TIMEOUT_MS) == SQLITE_OK &&
        sqlite3_exec(connection, set_up, NULL, NULL, NULL) == SQLITE_OK)
        return connection;
    fail(connection, error);
    sqlite3_close(connection);
    return NULL;
}

bool shelves_read(sqlite3 *connection, const char *item, struct shelf *shelf, warren_error *error) {
    static const char text[] = "SELECT price, available, sold, role FROM shelves WHERE item = ?";
    sqlite3_stmt *select = NULL;
    if (sqlite3_prepare_v2(connection, text, -1, &select, NULL) != SQLITE_OK)
        return fail(connection, error);
    sqlite3_bind_text(select, 1, item, -1, SQLITE_STATIC);
    const bool is_found = sqlite3_step(select) == SQLITE_ROW;
    if (is_found) {
        shelf->price = sqlite3_column_int64(select, 0);
        shelf->available = sqlite3_column_int64(select, 1);
        shelf->sold = sqlite3_column_int64(select, 2);
        snprintf(shelf->role, sizeof shelf->role, "%s", sqlite3_column_text(select, 3));
    }
    if (sqlite3_finalize(select) != SQLITE_OK)
        return fail(connection, error);
    return is_found || warren_error_set(error, NOT_FOUND, "unknown_item", "we sell no %s", item);
}

bool shelves_write(sqlite3 *connection, const char *item, const struct shelf *shelf,
                   warren_error *error) {
    static const char text[] = "UPDATE shelves SET available = ?, sold = ? WHERE item = ?";
    sqlite3_stmt *update = NULL;
    if (sqlite3_prepare_v2(connection, text, -1, &update, NULL) != SQLITE_OK)
        return fail(connection, error);
    sqlite3_bind_int64(update, 1, shelf->available);
    sqlite3_bind_int64(update, 2, shelf->sold);
    sqlite3_bind_text(update, 3, item, -1, SQLITE_STATIC);
    sqlite3_step(update);
    return sqlite3_finalize(update) == SQLITE_OK || fail(connection, error);
}
