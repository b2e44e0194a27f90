/* A relay's thread, and when it runs a batch. That thread owns all but what the lock guards.
 *
 * Only one relay of a database runs a batch at a time, which keeps the rows' order. The others
 * stand by, and take over when it ends. */
#include "relay.h"

#include "clock.h"
#include "errors.h"
#include "outage.h"
#include "relay_batch.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>
#include <warren/node.h>

enum {
    IDLE_MS = 1000, /* In case the news of a commit is missed, as behind a connection pooler. */
    STANDBY_MS = 100,
    FLUSH_MS = 1000, /* For all the flushes of a close. */
    JOIN_MS = 300,
};

struct relay {
    struct destinations destinations;
    struct relay_batch batch;
    struct outage outage;
    int wake; /* An eventfd. */
    atomic_bool is_stopping;

    pthread_mutex_t lock;
    pthread_cond_t flushed;
    bool is_running;
    pthread_t thread;
    uint64_t flushes_asked;
    uint64_t flushes_done;
    int64_t flushed_ms;
    bool must_join; /* For the closing thread. */
};

enum turn { TURN_SENT, TURN_EMPTY, TURN_LOCKED_OUT, TURN_FAILED };

/* ---- On the relay's thread ---- */

/* A relay that cannot publish must not keep out one that can. */
static bool is_connected(const struct relay *relay, warren_error *error) {
    warren_node *node = warren_process_node(relay->destinations.process);
    warren_error cause = {0};
    const warren_node_state state = warren_node_get_state(node, &cause);
    return state == WARREN_NODE_CONNECTED ||
           warren_error_set(error, cause.code, warren_node_state_name(state), "the node is %s%s%s",
                            warren_node_state_name(state), cause.message[0] ? ": " : "",
                            cause.message);
}

static enum turn take_turn(struct relay *relay, warren_error *error) {
    struct relay_batch *batch = &relay->batch;
    const struct sql_driver *driver = batch->connection->driver;
    bool is_locked = false;
    if (!is_connected(relay, error) || !driver->lock_outbox(batch->connection, &is_locked, error))
        return TURN_FAILED;
    if (!is_locked)
        return TURN_LOCKED_OUT;
    bool was_empty = false;
    const bool is_done = relay_batch_run(batch, &was_empty, error);
    /* A queue that is full refuses some rows and takes others. One at a time keeps their order. */
    batch->most_rows = is_done ? MIN(2 * batch->most_rows, BATCH_MOST_ROWS) : 1;
    if (!relay->is_stopping)
        destinations_trim(&relay->destinations);
    if (!is_done)
        return TURN_FAILED;
    return was_empty ? TURN_EMPTY : TURN_SENT;
}

static void wait_after(struct relay *relay, enum turn turn, const warren_error *error) {
    struct sql_connection *connection = relay->batch.connection;
    const warren_process *process = relay->destinations.process;
    if (turn == TURN_FAILED) {
        const unsigned pause_ms = outage_continue(&relay->outage, process, "the outbox", error);
        poll(&(struct pollfd){relay->wake, POLLIN}, 1, (int)pause_ms);
        return;
    }
    outage_end(&relay->outage, process, "the outbox");
    if (turn == TURN_LOCKED_OUT)
        poll(&(struct pollfd){relay->wake, POLLIN}, 1, STANDBY_MS);
    else if (turn == TURN_EMPTY)
        connection->driver->await_commit(connection, relay->wake, IDLE_MS);
}

static uint64_t read_flushes(struct relay *relay) {
    eventfd_read(relay->wake, &(eventfd_t){0});
    pthread_mutex_lock(&relay->lock);
    const uint64_t asked = relay->flushes_asked;
    pthread_mutex_unlock(&relay->lock);
    return asked;
}

static void finish_flushes(struct relay *relay, uint64_t asked) {
    pthread_mutex_lock(&relay->lock);
    relay->flushes_done = asked;
    pthread_cond_broadcast(&relay->flushed);
    pthread_mutex_unlock(&relay->lock);
}

static void *run(void *argument) {
    struct relay *relay = argument;
    for (uint64_t asked = read_flushes(relay); !relay->is_stopping; asked = read_flushes(relay)) {
        warren_error error = {0};
        const enum turn turn = take_turn(relay, &error);
        if (turn != TURN_SENT)
            finish_flushes(relay, asked);
        if (!relay->is_stopping)
            wait_after(relay, turn, &error);
    }
    finish_flushes(relay, UINT64_MAX);
    return NULL;
}

/* ---- On other threads ---- */

struct relay *relay_new(warren_process *process, struct sql_connection *connection,
                        warren_error *error) {
    struct relay *relay = calloc(1, sizeof *relay);
    if (!relay) {
        fail_no_memory(error);
        return NULL;
    }
    pthread_mutex_init(&relay->lock, NULL);
    pthread_cond_init(&relay->flushed, NULL);
    relay->destinations.process = process;
    relay->batch.destinations = &relay->destinations;
    relay->batch.is_stopping = &relay->is_stopping;
    relay->batch.most_rows = BATCH_MOST_ROWS;
    relay->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (relay->wake < 0)
        fail(error, OUT_OF_MEMORY, "cannot start a relay: %m");
    else
        relay->batch.connection =
            connection->driver->open_for_relay(connection, &relay->is_stopping, error);
    if (relay->batch.connection)
        return relay;
    relay_free(relay);
    return NULL;
}

/* The application's signals go to its own threads. */
bool relay_start(struct relay *relay, warren_error *error) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_mutex_lock(&relay->lock);
    const int status = pthread_create(&relay->thread, NULL, run, relay);
    relay->is_running = status == 0;
    if (relay->is_running)
        pthread_setname_np(relay->thread, "warren-relay");
    pthread_mutex_unlock(&relay->lock);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status == 0 ||
           fail(error, OUT_OF_MEMORY, "cannot start a relay's thread: %s", strerror(status));
}

static struct timespec after_ms(int64_t ms) {
    const int64_t deadline_ms = epoch_ms() + ms;
    return (struct timespec){deadline_ms / MS_PER_SECOND, deadline_ms % MS_PER_SECOND * NS_PER_MS};
}

void relay_flush(struct relay *relay, unsigned timeout_ms) {
    if (!relay)
        return;
    pthread_mutex_lock(&relay->lock);
    const int64_t began_ms = monotonic_ms();
    const struct timespec deadline =
        after_ms(MIN(timeout_ms, MAX(FLUSH_MS - relay->flushed_ms, 0)));
    const uint64_t asked = ++relay->flushes_asked;
    eventfd_write(relay->wake, 1);
    while (relay->is_running && relay->flushes_done < asked &&
           pthread_cond_timedwait(&relay->flushed, &relay->lock, &deadline) == 0)
        continue;
    relay->flushed_ms += monotonic_ms() - began_ms;
    pthread_mutex_unlock(&relay->lock);
}

/* The thread may be waiting for a broker that has gone silent. The rest of its node's close ends
 * that wait, so then it is joined only in relay_free. */
void relay_stop(struct relay *relay, bool with_process) {
    if (!relay)
        return;
    pthread_mutex_lock(&relay->lock);
    relay->must_join = relay->is_running;
    relay->is_running = false;
    relay->is_stopping = true;
    pthread_mutex_unlock(&relay->lock);
    eventfd_write(relay->wake, 1);
    const struct timespec deadline = after_ms(JOIN_MS);
    if (relay->must_join && (with_process ? pthread_timedjoin_np(relay->thread, NULL, &deadline)
                                          : pthread_join(relay->thread, NULL)) != 0)
        return;
    relay->must_join = false;
    destinations_clear(&relay->destinations, !with_process);
}

void relay_free(struct relay *relay) {
    if (!relay)
        return;
    if (relay->must_join) {
        pthread_join(relay->thread, NULL);
        destinations_abandon(&relay->destinations);
    }
    if (relay->batch.connection)
        relay->batch.connection->driver->close(relay->batch.connection);
    if (relay->wake >= 0)
        close(relay->wake);
    pthread_cond_destroy(&relay->flushed);
    pthread_mutex_destroy(&relay->lock);
    free(relay);
}
