/* Collects deliveries into batches, on the listener's control thread. What waits here is not
 * claimed, so the I/O thread can recall it, under the lock. */
#include "endpoints/receive/stage_batch.h"

#include "endpoints/receive/listener.h"
#include "endpoints/receive/listener_timer.h"

#include <sys/param.h>

struct batcher {
    struct stage stage;
    unsigned wait_ms;
    pthread_mutex_t lock;
    struct delivery_list waiting;
    atomic_size_t count; /* Changed under the lock. */

    /* The rest is the control thread's. */
    size_t largest; /* Body, in this batch. */
    /* When this batch goes on, full or not. A recall does not change it. Or a batch that may wait
     * longer than the consumer keeps deliveries would never go on. */
    instant due;
    struct listener_timer timer;
};

/* ---- On the control thread ---- */

static void take_batch(struct batcher *batcher, struct delivery_list *batch) {
    pthread_mutex_lock(&batcher->lock);
    for (size_t i = 0; i < batcher->stage.listener->batch_size && batcher->count; i++) {
        struct delivery *delivery = delivery_list_pop(&batcher->waiting);
        STAILQ_INSERT_TAIL(batch, delivery, link);
        batcher->count--;
    }
    pthread_mutex_unlock(&batcher->lock);
}

static void put_back(struct batcher *batcher, struct delivery_list *rest) {
    pthread_mutex_lock(&batcher->lock);
    batcher->count += delivery_list_drop_recalled(rest);
    STAILQ_CONCAT(rest, &batcher->waiting);
    STAILQ_CONCAT(&batcher->waiting, rest);
    pthread_mutex_unlock(&batcher->lock);
}

/* Returns whether there was a batch that could start. What stays is due as soon as it can. */
static bool pass_on(struct batcher *batcher) {
    batcher->due = 0;
    listener_timer_set(&batcher->timer, NEVER);
    if (!listener_may_start(batcher->stage.listener))
        return false;
    struct delivery_list batch = STAILQ_HEAD_INITIALIZER(batch);
    take_batch(batcher, &batch);
    if (STAILQ_EMPTY(&batch))
        return false;
    pipeline_continue_batch(&batcher->stage, &batch);
    put_back(batcher, &batch);
    if (batcher->count)
        listener_timer_run_soon(&batcher->timer);
    return true;
}

static void begin_batch(struct batcher *batcher) {
    const instant now = clock_now();
    batcher->largest = 0;
    if (batcher->due > now)
        return;
    batcher->due = clock_add_ms(now, batcher->wait_ms);
    listener_timer_set(&batcher->timer, batcher->due);
}

/* The consumer's byte limit lets in as many deliveries as would fit if all were the largest. It
 * lets in fewer if it lowered the prefetch while others were unsettled. A prefetch counts packs. */
static bool is_complete(const struct batcher *batcher, size_t count, const struct receipt *latest) {
    const warren_listener *listener = batcher->stage.listener;
    return count >= listener->batch_size ||
           batcher->largest > listener->consumer.byte_limit.max_bytes / (count + 1) ||
           (latest->lowered_prefetch && !latest->is_packed && count >= latest->lowered_prefetch);
}

static bool offer(struct stage *stage, struct delivery *delivery) {
    struct batcher *batcher = (struct batcher *)stage;
    size_t count = 0;
    pthread_mutex_lock(&batcher->lock);
    if (!delivery_is_recalled(delivery)) {
        delivery_ref(delivery);
        STAILQ_INSERT_TAIL(&batcher->waiting, delivery, link);
        count = ++batcher->count;
    }
    pthread_mutex_unlock(&batcher->lock);
    if (count == 1)
        begin_batch(batcher);
    batcher->largest = MAX(batcher->largest, delivery->arrived->size);
    if (count && is_complete(batcher, count, &delivery->receipt))
        pass_on(batcher);
    return false;
}

static void flush(struct stage *stage) {
    while (pass_on((struct batcher *)stage))
        continue;
}

static void review(struct stage *stage) {
    struct batcher *batcher = (struct batcher *)stage;
    if (clock_now() >= batcher->due)
        pass_on(batcher);
}

/* ---- On other threads ---- */

static void recall(struct stage *stage) {
    struct batcher *batcher = (struct batcher *)stage;
    pthread_mutex_lock(&batcher->lock);
    batcher->count = delivery_list_drop_recalled(&batcher->waiting);
    pthread_mutex_unlock(&batcher->lock);
}

/* It takes no lock, since freeing a recalled delivery may resume the pipeline. */
static void resume(struct stage *stage) {
    struct batcher *batcher = (struct batcher *)stage;
    if (batcher->count)
        listener_timer_run_soon(&batcher->timer);
}

static void close_stage(struct stage *stage, enum close_step step, instant deadline) {
    if (step == CLOSE_FINISH)
        listener_timer_close(&((struct batcher *)stage)->timer);
}

static void destroy(struct stage *stage) {
    pthread_mutex_destroy(&((struct batcher *)stage)->lock);
}

bool stage_batch_add(warren_listener *listener, unsigned wait_ms, warren_error *error) {
    static const struct stage_type type = {
        .position = STAGE_BATCH,
        .size = sizeof(struct batcher),
        .offer = offer,
        .flush = flush,
        .recall = recall,
        .resume = resume,
        .close = close_stage,
        .destroy = destroy,
    };
    struct batcher *batcher = pipeline_add(listener, &type, error);
    if (!batcher)
        return false;
    batcher->wait_ms = wait_ms;
    pthread_mutex_init(&batcher->lock, NULL);
    STAILQ_INIT(&batcher->waiting);
    listener_timer_init(&batcher->timer, &batcher->stage, review);
    return true;
}
