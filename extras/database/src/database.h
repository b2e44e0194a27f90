/* The private side of a database. Whichever thread is using the connection owns its state. */
#ifndef DATABASE_DATABASE_H
#define DATABASE_DATABASE_H

#include "driver.h"

#include <pthread.h>
#include <sys/queue.h>
#include <warren/extension.h>

struct warren_database {
    atomic_uint refs;
    atomic_bool is_closed;
    LIST_ENTRY(warren_database) link; /* Among the open databases, under that list's lock. */
    pthread_mutex_t lock;             /* Guards `users`. */
    pthread_cond_t user_left;
    unsigned users; /* Of the connection: the extension, and each database_enter. */
    warren_process *process;
    warren_extension *extension;
    struct sql_connection *connection; /* NULL once it is closed and no transaction runs. */
    struct relay *relay;               /* Or NULL. */
    warren_reconnect_callback *reconnected;
    void *state;
    bool is_unprepared; /* `reconnected` has not yet succeeded on this connection. */
    int64_t keep_ids_ms;
    int64_t prune_at_ms; /* By the monotonic clock. */

    /* These are about a transaction that Warren has begun. */
    bool is_in_transaction;
    warren_database *outer; /* What was current before it. */
    warren_error failure;   /* Why it cannot commit, or of kind WARREN_OK. */
};

/* For a handle that may be closed after its database. A reference keeps only the struct. */
warren_database *database_ref(warren_database *database);
void database_release(warren_database *database);

/* Returns a new reference to the database that is open on the process, or NULL. */
warren_database *database_of_process(const warren_process *process);

/* Keeps the connection for work that the core does not know of, and makes a close wait for it.
 * Returns false if the database is closed. */
bool database_enter(warren_database *database);
void database_leave(warren_database *database);

/* Refuses a database that is NULL or closed. */
bool database_is_usable(const warren_database *database, warren_error *error);

#endif
