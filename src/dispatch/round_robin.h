/* Workers, each on a process, that take jobs in turn, or by key. The mailbox has a round robin for
 * each type of message, and a listener has one for its workers. Any thread, under the round robin's
 * lock.
 *
 * Jobs wait at their worker and not in its process's post queue, so they can be dealt again when
 * the worker leaves, whatever its thread is doing. */
#ifndef DISPATCH_ROUND_ROBIN_H
#define DISPATCH_ROUND_ROBIN_H

#include "core/thread.h"
#include "dispatch/process.h"

/* Keys are spread over this many partitions, and each partition stays with one worker. */
enum { ROUND_ROBIN_PARTITION_BITS = 8, ROUND_ROBIN_PARTITIONS = 1 << ROUND_ROBIN_PARTITION_BITS };

/* Embedded in what is dealt. */
struct job {
    STAILQ_ENTRY(job) link;
    unsigned partition; /* From round_robin_partition_of. Only a keyed round robin reads it. */
    /* Jobs that are dealt one after another with the same number, other than 0, are a batch. It
     * goes to one worker, or by its keys to several, and each serves its share at once. */
    uint64_t batch;
};

STAILQ_HEAD(job_list, job);

struct round_robin;
struct worker;

struct round_robin_type {
    /* On the worker's control thread. Takes the job. */
    void (*serve)(struct worker *worker, struct job *job);
    /* The same for a batch. The jobs that it leaves in the list are served next. */
    void (*serve_batch)(struct worker *worker, struct job_list *jobs);
    /* Takes a job that was waiting when the last worker left. */
    void (*strand)(struct round_robin *round_robin, struct job *job);
    /* Optional: the worker has left. This comes once, and with the lock held. */
    void (*left)(struct worker *worker);
    /* These keep the worker and its round robin in memory. */
    void (*ref)(struct worker *worker);
    void (*release)(struct worker *worker);
};

struct partition {
    struct worker *worker;
    size_t jobs;    /* Waiting or being served. While there are any, the partition stays put. */
    unsigned joins; /* The round robin's, when the partition got its worker. */
};

struct round_robin {
    const struct round_robin_type *type;
    pthread_mutex_t *lock;        /* NULL if one thread does everything. */
    const atomic_bool *is_paused; /* Optional. Call round_robin_wake after clearing it. */
    const atomic_bool *is_full;   /* The same. */
    const atomic_uint *blocked;   /* The same, for a count. */
    struct partition *partitions; /* NULL unless it is keyed. */
    TAILQ_HEAD(worker_list, worker) workers; /* The one whose turn it is comes first. */
    unsigned joins;                          /* Of workers, so far. */
    uint64_t latest_batch;                   /* Of the last job that was dealt without a key. */
};

/* Embedded in its owner. */
struct worker {
    struct handle handle; /* Of its process, whose close makes it leave. */
    struct round_robin *round_robin;
    warren_process *process;
    struct wait_group serving; /* Around `serve`. Closed once it has left. */
    struct wait_group
        unsettled; /* For work that outlasts `serve`, which the process's close awaits. */
    struct job_list jobs;
    struct work work;
    bool is_member;
    bool is_posted;
    bool is_serving;
    TAILQ_ENTRY(worker) link;
};

/* Whatever this returns, round_robin_destroy undoes it. */
bool round_robin_init(struct round_robin *round_robin, const struct round_robin_type *type,
                      pthread_mutex_t *lock, bool is_keyed, warren_error *error);
void round_robin_destroy(struct round_robin *round_robin);

unsigned round_robin_partition_of(uint64_t key);

/* With the lock held. Takes the job, unless there is no worker: then it returns false. */
bool round_robin_deal(struct round_robin *round_robin, struct job *job);

/* With the lock held. Moves the worker's unwanted jobs to `withdrawn`. */
void worker_withdraw_jobs(struct worker *worker,
                          bool (*is_unwanted)(struct round_robin *round_robin, struct job *job),
                          struct job_list *withdrawn);

/* Serves what has gathered during a pause. */
void round_robin_wake(struct round_robin *round_robin);

void worker_init(struct worker *worker, struct round_robin *round_robin, warren_process *process);
void worker_destroy(struct worker *worker);

/* Takes the last turn of the present round. From then on the process has a reference to the worker,
 * until it closes it or it is taken off its handle list. */
bool worker_join(struct worker *worker, warren_error *error);

/* Serves nothing more, and waits for nothing. Its jobs go to the others; if they are keyed, not
 * before the one that is being served is done. May be said twice. */
void worker_leave(struct worker *worker);

#endif
