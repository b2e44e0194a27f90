/* A worker stands for one program: a node behind faults of its own, with one listener. The test's
 * main thread opens and closes workers and injects their faults. */
#ifndef COMBINATION_WORKER_H
#define COMBINATION_WORKER_H

#include "combination/memory.h"
#include "combination/plan.h"
#include "database/store.h"
#include "support/faults.h"

#include <pthread.h>

enum { GAP_TIMEOUT_MS = 15 };

struct worker {
    struct faults *faults;
    warren_node *node;
    warren_queue *queue;
    warren_subscriber *subscriber;
    warren_rpc_server *server;
    warren_listener *listener;
    struct store stores[POOL_SIZE]; /* Of the processes that run a transactional handler. */
    pthread_t puller;
    pthread_t closer; /* Of a worker that has crashed. */
    struct memory_account memory;
    int id; /* From 1. */
    int32_t consumer_priority;
    bool has_closer;
    bool is_paused;
    atomic_bool stops_pulling;
    atomic_bool has_crashed;
    atomic_int unsettled; /* Deliveries that its handler has begun and not settled. */
};

/* It lasts until the end of the test. */
struct worker *worker_open(void);

/* The same, with a lower consumer priority than all the others. */
struct worker *worker_open_standby(void);

/* With `listener_first`, the endpoint closes by itself before its node does. */
void worker_close(struct worker *worker, bool listener_first);

/* Closes one that has crashed, in the background, since that may take its close timeout. */
void worker_discard(struct worker *worker);

/* Waits for those closes. Returns how many workers there were, and worker_at finds each. */
int workers_finish(void);
struct worker *worker_at(int id);

/* Returns once the node has a new connection, or has crashed. */
void worker_cut(struct worker *worker, bool is_noticed);

/* Returns once the node has restored its bindings and its consumer, or has crashed. */
void worker_await_restored(struct worker *worker);

void worker_set_paused(struct worker *worker, bool is_paused);

#endif
