/* A subscriber without a handler: the I/O thread fills a buffer, and any thread pulls from it under
 * the lock. The later stages run on that thread, so a callback may pull too. */
#include "endpoints/pubsub/stage_pull.h"

#include "core/error.h"
#include "dispatch/condition.h"
#include "endpoints/pubsub/subscriber.h"

struct pull_buffer {
    struct stage stage;
    pthread_mutex_t lock;
    struct delivery_list waiting;
    struct condition filled;
};

/* ---- The stage ---- */

static bool is_stopped(const struct pull_buffer *buffer) {
    return wait_group_is_closed(&buffer->stage.listener->running);
}

static bool report_closed(warren_error *error) {
    return error_set(error, WARREN_CLOSED, "the subscriber is closed");
}

/* With the lock held. */
static bool is_readable(const struct pull_buffer *buffer) {
    return !STAILQ_EMPTY(&buffer->waiting) && !buffer->stage.listener->is_paused &&
           !buffer->stage.listener->is_full && !is_stopped(buffer);
}

static void unlock_and_wake(struct pull_buffer *buffer) {
    const bool has_some = is_readable(buffer);
    pthread_mutex_unlock(&buffer->lock);
    warren_error closed;
    if (has_some)
        condition_broadcast(&buffer->filled, NULL);
    else if (is_stopped(buffer) && !report_closed(&closed))
        condition_broadcast(&buffer->filled, &closed);
}

static bool offer(struct stage *stage, struct delivery *delivery) {
    struct pull_buffer *buffer = (struct pull_buffer *)stage;
    delivery_ref(delivery);
    pthread_mutex_lock(&buffer->lock);
    STAILQ_INSERT_TAIL(&buffer->waiting, delivery, link);
    unlock_and_wake(buffer);
    return false;
}

static void recall(struct stage *stage) {
    struct pull_buffer *buffer = (struct pull_buffer *)stage;
    pthread_mutex_lock(&buffer->lock);
    delivery_list_drop_recalled(&buffer->waiting);
    pthread_mutex_unlock(&buffer->lock);
}

static void wake(struct stage *stage) {
    struct pull_buffer *buffer = (struct pull_buffer *)stage;
    pthread_mutex_lock(&buffer->lock);
    unlock_and_wake(buffer);
}

/* A later pull waits for the next attempt, so that a loop of pulls does not spin. */
static void fail_pulls(struct stage *stage, const warren_error *error) {
    warren_error cause = *error;
    error_prefix(&cause, "the subscriber cannot consume");
    condition_broadcast(&((struct pull_buffer *)stage)->filled, &cause);
}

static void close_stage(struct stage *stage, enum close_step step, instant deadline) {
    wake(stage);
}

static void destroy(struct stage *stage) {
    struct pull_buffer *buffer = (struct pull_buffer *)stage;
    condition_destroy(&buffer->filled);
    pthread_mutex_destroy(&buffer->lock);
}

static const struct stage_type pull_type = {
    .position = STAGE_HAND_OVER,
    .size = sizeof(struct pull_buffer),
    .offer = offer,
    .recall = recall,
    .refused = fail_pulls,
    .resume = wake,
    .close = close_stage,
    .destroy = destroy,
};

bool stage_pull_add(warren_listener *listener, warren_error *error) {
    struct pull_buffer *buffer = pipeline_add(listener, &pull_type, error);
    if (!buffer)
        return false;
    pthread_mutex_init(&buffer->lock, NULL);
    STAILQ_INIT(&buffer->waiting);
    condition_init(&buffer->filled);
    return true;
}

/* ---- Pulling ---- */

/* Returns the buffer's reference. The claim is under the lock, to keep the order among threads. */
static struct delivery *claim_next(struct pull_buffer *buffer) {
    struct delivery *delivery = NULL;
    pthread_mutex_lock(&buffer->lock);
    while (!delivery && is_readable(buffer)) {
        delivery = delivery_list_pop(&buffer->waiting);
        if (!delivery_claim(delivery)) {
            delivery_release(delivery);
            delivery = NULL;
        }
    }
    pthread_mutex_unlock(&buffer->lock);
    return delivery;
}

static size_t take_waiting(struct pull_buffer *buffer, warren_delivery **deliveries, size_t most) {
    size_t count = 0;
    for (struct delivery *delivery = NULL; count < most && (delivery = claim_next(buffer));) {
        if (pipeline_continue(&buffer->stage, delivery))
            deliveries[count++] = public_delivery(delivery);
        delivery_release(delivery);
    }
    return count;
}

static struct pull_buffer *buffer_of(warren_subscriber *subscriber, warren_error *error) {
    if (!handle_given(subscriber, "subscriber", error) ||
        !node_is_usable(subscriber->listener.node, error))
        return NULL;
    struct pull_buffer *buffer = pipeline_find(&subscriber->listener, &pull_type);
    if (!buffer)
        error_set(error, WARREN_WRONG_STATE, "a subscriber with a handler cannot be pulled");
    else if (!subscriber->listener.was_pulled)
        subscriber->listener.was_pulled = true;
    return buffer;
}

/* A new reference to the future that all who wait share. */
static warren_future *next_filling(struct pull_buffer *buffer, warren_error *error) {
    warren_future *future = condition_future(&buffer->filled, error);
    buffer->stage.listener->is_starved = true;
    wake(&buffer->stage);
    return future;
}

warren_future *warren_subscriber_readable(warren_subscriber *subscriber, warren_error *error) {
    struct pull_buffer *buffer = buffer_of(subscriber, error);
    warren_future *filling = buffer ? next_filling(buffer, error) : NULL;
    warren_future *readable = future_follow(filling, error);
    warren_future_release(filling);
    return readable;
}

static bool await_more(struct pull_buffer *buffer, instant deadline, warren_error *error) {
    warren_future *readable = next_filling(buffer, error);
    if (!readable)
        return false;
    const bool has_more = future_await(readable, deadline)
                              ? future_succeeds(readable, error)
                              : future_wait_failed(error, "no more messages came in time");
    warren_future_release(readable);
    return is_stopped(buffer) ? report_closed(error) : has_more;
}

static bool check_counts(const warren_subscriber *subscriber, size_t least, size_t most,
                         warren_error *error) {
    if (least > most)
        return error_set(error, WARREN_INVALID, "cannot pull at least %zu and at most %zu", least,
                         most);
    return least <= subscriber->listener.consumer.prefetch ||
           error_set(error, WARREN_INVALID, "cannot pull %zu at once with a prefetch of %u", least,
                     subscriber->listener.consumer.prefetch);
}

size_t warren_pull_many(warren_subscriber *subscriber, warren_delivery **deliveries, size_t least,
                        size_t most, unsigned timeout_ms, warren_error *error) {
    struct pull_buffer *buffer = buffer_of(subscriber, error);
    if (!buffer || !handle_given(deliveries, "result", error) ||
        !check_counts(subscriber, least, most, error))
        return 0;
    const instant deadline = deadline_for(timeout_ms);
    listener_ref(&subscriber->listener); /* Another thread may close it while we wait. */
    size_t count = take_waiting(buffer, deliveries, most);
    while (count < least && await_more(buffer, deadline, error))
        count += take_waiting(buffer, deliveries + count, most - count);
    atomic_store_explicit(&subscriber->listener.is_starved, !count || count < least,
                          memory_order_relaxed);
    listener_release(&subscriber->listener);
    return count;
}

warren_delivery *warren_pull(warren_subscriber *subscriber, unsigned timeout_ms,
                             warren_error *error) {
    warren_delivery *delivery = NULL;
    warren_pull_many(subscriber, &delivery, 1, 1, timeout_ms, error);
    return delivery;
}
