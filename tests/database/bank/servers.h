/* The broker and the database that the bank runs on, and their faults. Whatever goes wrong fails
 * the test. The test's thread. */
#ifndef BANK_SERVERS_H
#define BANK_SERVERS_H

#include "database/store.h"

#include <limits.h>

struct servers {
    int engine;
    struct store store;     /* The test's own connection, which no proxy carries. */
    char address[PATH_MAX]; /* The database, for the programs. */
    struct proxy *broker_proxy;
    struct proxy *postgres_proxy;      /* NULL on SQLite. */
    struct broker *broker;             /* NULL if it is the shared one. */
    struct private_postgres *postgres; /* Likewise, and on SQLite. */
};

/* Only private servers can be restarted. SQLite always can. Call it before any thread starts. */
void servers_open(struct servers *servers, int engine, bool are_private);
void servers_close(struct servers *servers);

/* Each returns when the server can be used again. `seed` picks how the cut goes. */
void servers_cut_broker(struct servers *servers, uint64_t *seed);
void servers_cut_database(struct servers *servers, uint64_t *seed);
void servers_restart_broker(struct servers *servers, bool is_killed);
void servers_restart_database(struct servers *servers, bool is_killed);

#endif
