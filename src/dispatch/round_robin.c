/* Workers, each on a process, that take jobs in turn, or by key. Any thread, under the round
 * robin's lock.
 */
#include "dispatch/round_robin.h"

#include "core/container.h"
#include "core/error.h"
#include "dispatch/control.h"

#include <limits.h>

bool round_robin_init(struct round_robin *round_robin, const struct round_robin_type *type,
                      pthread_mutex_t *lock, bool is_keyed, warren_error *error) {
    *round_robin = (struct round_robin){.type = type, .lock = lock};
    TAILQ_INIT(&round_robin->workers);
    return !is_keyed ||
           (round_robin->partitions =
                calloc(ROUND_ROBIN_PARTITIONS, sizeof *round_robin->partitions)) ||
           error_no_memory(error);
}

void round_robin_destroy(struct round_robin *round_robin) {
    free(round_robin->partitions);
}

/* ---- Dealing ---- */

/* Fibonacci hashing, which spreads keys that count up, or are all multiples of something. */
unsigned round_robin_partition_of(uint64_t key) {
    return (unsigned)(key * UINT64_C(0x9E3779B97F4A7C15) >>
                      (sizeof key * CHAR_BIT - ROUND_ROBIN_PARTITION_BITS));
}

static struct worker *take_turn(struct round_robin *round_robin) {
    struct worker *worker = TAILQ_FIRST(&round_robin->workers);
    TAILQ_REMOVE(&round_robin->workers, worker, link);
    TAILQ_INSERT_TAIL(&round_robin->workers, worker, link);
    return worker;
}

static struct worker *choose_without_key(struct round_robin *round_robin, const struct job *job) {
    const bool continues_batch = job->batch && job->batch == round_robin->latest_batch;
    round_robin->latest_batch = job->batch;
    return continues_batch ? TAILQ_LAST(&round_robin->workers, worker_list)
                           : take_turn(round_robin);
}

/* A newcomer gets its share of the partitions as they fall idle. */
static struct worker *enter_partition(struct round_robin *round_robin,
                                      struct partition *partition) {
    if (!partition->worker || (partition->jobs == 0 && partition->joins != round_robin->joins)) {
        partition->worker = take_turn(round_robin);
        partition->joins = round_robin->joins;
    }
    partition->jobs++;
    return partition->worker;
}

static bool has_work(const struct worker *worker) {
    const atomic_bool *is_paused = worker->round_robin->is_paused;
    const atomic_bool *is_full = worker->round_robin->is_full;
    const atomic_uint *blocked = worker->round_robin->blocked;
    return worker->is_member && !STAILQ_EMPTY(&worker->jobs) && !(is_paused && *is_paused) &&
           !(is_full && *is_full) && !(blocked && *blocked);
}

static void wake(struct worker *worker) {
    if (worker->is_posted || !has_work(worker))
        return;
    worker->is_posted = true;
    worker->round_robin->type->ref(worker);
    /* This cannot fail: a worker leaves before its process quits. */
    process_post(worker->process, &worker->work);
}

bool round_robin_deal(struct round_robin *round_robin, struct job *job) {
    if (TAILQ_EMPTY(&round_robin->workers))
        return false;
    struct worker *worker =
        round_robin->partitions
            ? enter_partition(round_robin, &round_robin->partitions[job->partition])
            : choose_without_key(round_robin, job);
    STAILQ_INSERT_TAIL(&worker->jobs, job, link);
    wake(worker);
    return true;
}

void worker_withdraw_jobs(struct worker *worker,
                          bool (*is_unwanted)(struct round_robin *round_robin, struct job *job),
                          struct job_list *withdrawn) {
    struct round_robin *round_robin = worker->round_robin;
    struct job_list jobs = STAILQ_HEAD_INITIALIZER(jobs);
    STAILQ_CONCAT(&jobs, &worker->jobs);
    for (struct job *job = NULL; (job = STAILQ_FIRST(&jobs));) {
        STAILQ_REMOVE_HEAD(&jobs, link);
        const bool is_withdrawn = is_unwanted(round_robin, job);
        struct job_list *list = is_withdrawn ? withdrawn : &worker->jobs;
        STAILQ_INSERT_TAIL(list, job, link);
        if (is_withdrawn && round_robin->partitions)
            round_robin->partitions[job->partition].jobs--;
    }
}

void round_robin_wake(struct round_robin *round_robin) {
    optional_lock(round_robin->lock);
    struct worker *worker = NULL;
    TAILQ_FOREACH(worker, &round_robin->workers, link)
        wake(worker);
    optional_unlock(round_robin->lock);
}

/* Deals out the jobs of a worker that has left, and gives up the lock. */
static void reassign_and_unlock(struct worker *worker) {
    struct round_robin *round_robin = worker->round_robin;
    for (size_t i = 0; round_robin->partitions && i < ROUND_ROBIN_PARTITIONS; i++)
        if (round_robin->partitions[i].worker == worker)
            round_robin->partitions[i] = (struct partition){0};
    struct job_list stranded = STAILQ_HEAD_INITIALIZER(stranded);
    struct job *job = NULL;
    while ((job = STAILQ_FIRST(&worker->jobs))) {
        STAILQ_REMOVE_HEAD(&worker->jobs, link);
        if (!round_robin_deal(round_robin, job))
            STAILQ_INSERT_TAIL(&stranded, job, link);
    }
    optional_unlock(round_robin->lock);
    while ((job = STAILQ_FIRST(&stranded))) {
        STAILQ_REMOVE_HEAD(&stranded, link);
        round_robin->type->strand(round_robin, job);
    }
}

/* ---- Serving ---- */

/* With the lock held, which it lets go of meanwhile. */
static void serve_first(struct worker *worker) {
    struct round_robin *round_robin = worker->round_robin;
    struct job *job = STAILQ_FIRST(&worker->jobs);
    STAILQ_REMOVE_HEAD(&worker->jobs, link);
    struct partition *partition =
        round_robin->partitions ? &round_robin->partitions[job->partition] : NULL;
    worker->is_serving = wait_group_enter(&worker->serving);
    optional_unlock(round_robin->lock);
    round_robin->type->serve(worker, job);
    optional_lock(round_robin->lock);
    worker->is_serving = false;
    wait_group_leave(&worker->serving);
    if (partition && partition->worker == worker)
        partition->jobs--;
}

/* The same for the batch of the first job. */
static void serve_first_batch(struct worker *worker) {
    struct round_robin *round_robin = worker->round_robin;
    const uint64_t batch = STAILQ_FIRST(&worker->jobs)->batch;
    struct job_list jobs = STAILQ_HEAD_INITIALIZER(jobs);
    unsigned served[ROUND_ROBIN_PARTITIONS] = {0};
    struct job *job = NULL;
    while ((job = STAILQ_FIRST(&worker->jobs)) && job->batch == batch) {
        STAILQ_REMOVE_HEAD(&worker->jobs, link);
        STAILQ_INSERT_TAIL(&jobs, job, link);
        served[job->partition]++;
    }
    worker->is_serving = wait_group_enter(&worker->serving);
    optional_unlock(round_robin->lock);
    round_robin->type->serve_batch(worker, &jobs);
    optional_lock(round_robin->lock);
    worker->is_serving = false;
    wait_group_leave(&worker->serving);
    STAILQ_FOREACH(job, &jobs, link)
        served[job->partition]--;
    STAILQ_CONCAT(&jobs, &worker->jobs);
    STAILQ_CONCAT(&worker->jobs, &jobs);
    for (size_t i = 0; round_robin->partitions && i < ROUND_ROBIN_PARTITIONS; i++)
        if (round_robin->partitions[i].worker == worker)
            round_robin->partitions[i].jobs -= served[i];
}

/* One job or batch at a time, so that the process's other work gets its turn. */
static void serve(struct work *work) {
    struct worker *worker = CONTAINER_OF(work, struct worker, work);
    struct round_robin *round_robin = worker->round_robin;
    optional_lock(round_robin->lock);
    const struct job *first = has_work(worker) ? STAILQ_FIRST(&worker->jobs) : NULL;
    if (first && first->batch)
        serve_first_batch(worker);
    else if (first)
        serve_first(worker);
    worker->is_posted = false;
    wake(worker);
    if (worker->is_member)
        optional_unlock(round_robin->lock);
    else
        reassign_and_unlock(worker);
    round_robin->type->release(worker);
}

/* ---- Coming and going ---- */

static void leave(struct worker *worker, bool awaits_current_job) {
    struct round_robin *round_robin = worker->round_robin;
    optional_lock(round_robin->lock);
    if (worker->is_member) {
        worker->is_member = false;
        wait_group_close(&worker->serving);
        TAILQ_REMOVE(&round_robin->workers, worker, link);
        if (round_robin->type->left)
            round_robin->type->left(worker);
    }
    if (awaits_current_job && worker->is_serving && round_robin->partitions)
        optional_unlock(round_robin->lock);
    else
        reassign_and_unlock(worker);
}

void worker_leave(struct worker *worker) {
    leave(worker, true);
}

static void take_close_step(struct handle *handle, enum close_step step, instant deadline) {
    struct worker *worker = CONTAINER_OF(handle, struct worker, handle);
    if (step == CLOSE_STOP) {
        worker_leave(worker);
    } else if (step == CLOSE_DRAIN) {
        control_await_group(worker->process, &worker->serving, deadline);
        wait_group_close(&worker->unsettled);
        control_await_group(worker->process, &worker->unsettled, deadline);
    } else if (step == CLOSE_FINISH) {
        /* A callback that is stuck past the close timeout holds up its keys no longer. */
        leave(worker, warren_process_is_current(worker->process));
    } else if (step == CLOSE_FREE) {
        worker->round_robin->type->release(worker);
    }
}

static void join(struct handle *handle) {
    struct worker *worker = CONTAINER_OF(handle, struct worker, handle);
    struct round_robin *round_robin = worker->round_robin;
    round_robin->type->ref(worker);
    optional_lock(round_robin->lock);
    worker->is_member = true;
    round_robin->joins++;
    TAILQ_INSERT_TAIL(&round_robin->workers, worker, link);
    optional_unlock(round_robin->lock);
}

void worker_init(struct worker *worker, struct round_robin *round_robin, warren_process *process) {
    *worker = (struct worker){
        .handle = {.start = join, .close = take_close_step},
        .round_robin = round_robin,
        .process = process_ref(process),
        .work.run = serve,
    };
    STAILQ_INIT(&worker->jobs);
    wait_group_init(&worker->serving);
    wait_group_init(&worker->unsettled);
}

void worker_destroy(struct worker *worker) {
    wait_group_destroy(&worker->serving);
    wait_group_destroy(&worker->unsettled);
    process_release(worker->process);
}

bool worker_join(struct worker *worker, warren_error *error) {
    return process_expect_callbacks(worker->process, error) &&
           process_join(worker->process, &worker->handle, error);
}
