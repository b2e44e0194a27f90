/* The shelves: a table in the stock service's SQLite database. */
#ifndef SHELVES_H
#define SHELVES_H

#include <warren/sqlite.h>

enum { ROLE_SIZE = 32 };

struct shelf {
    json_int_t price; /* In euros. */
    json_int_t available;
    json_int_t sold;
    char role[ROLE_SIZE]; /* The role that a buyer needs. */
};

/* Returns a new connection. A new file gets the shop's first stock. */
sqlite3 *shelves_open(const char *path, warren_error *error);

/* An item that the shop does not sell is a 404, and a failure of the database is a 500. */
bool shelves_read(sqlite3 *connection, const char *item, struct shelf *shelf, warren_error *error);
bool shelves_write(sqlite3 *connection, const char *item, const struct shelf *shelf,
                   warren_error *error);

#endif
