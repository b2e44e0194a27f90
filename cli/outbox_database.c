/* Chooses a driver by the scheme of the database's address. Main thread. */
#include "outbox_database.h"

#include <stdlib.h>
#include <string.h>

#ifdef HAS_SQLITE
#define SQLITE_DRIVER (&sqlite_driver)
#else
#define SQLITE_DRIVER NULL
#endif

#ifdef HAS_POSTGRES
#define POSTGRES_DRIVER (&postgres_driver)
#else
#define POSTGRES_DRIVER NULL
#endif

static const struct scheme {
    const char *prefix;
    const char *product;
    const struct outbox_driver *driver; /* NULL if this build lacks it. */
} schemes[] = {
    {"sqlite:", "SQLite", SQLITE_DRIVER},
    {"sqlite3:", "SQLite", SQLITE_DRIVER},
    {"postgresql://", "PostgreSQL", POSTGRES_DRIVER},
    {"postgres://", "PostgreSQL", POSTGRES_DRIVER},
    {0},
};

/* An address that is more than a path may hold a password, so it is not repeated. */
static void explain(const char *address) {
    static const char forms[] = "sqlite:PATH or postgresql://USER@HOST/DATABASE";
    if (!address || !*address)
        complain("name the database with --db or WARREN_DB: %s", forms);
    else if (strpbrk(address, ":=@"))
        complain("the database's address must be %s", forms);
    else
        complain("the database's address must be %s; for that file, write \"sqlite:%s\"", forms,
                 address);
}

static const struct outbox_driver *find_driver(const char *address) {
    for (const struct scheme *scheme = schemes; address && scheme->prefix; scheme++) {
        if (strncmp(address, scheme->prefix, strlen(scheme->prefix)) != 0)
            continue;
        if (!scheme->driver)
            complain("this warren was built without %s", scheme->product);
        return scheme->driver;
    }
    explain(address);
    return NULL;
}

enum exit_status outbox_database_run(const char *address, bool may_create, outbox_action *action) {
    if (!address)
        address = getenv("WARREN_DB");
    const struct outbox_driver *driver = find_driver(address);
    if (!driver)
        return EXIT_USAGE;
    enum exit_status status = driver->connect(address, may_create);
    if (status == EXIT_DONE)
        status = action(driver);
    driver->disconnect();
    return status;
}
