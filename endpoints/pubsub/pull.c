/* A subscriber without a handler: the I/O thread fills its pull buffer, and any thread takes from
 * it. It needs no control thread, so a callback may pull too. */
#include "endpoints/pubsub/pull.h"

#include "core/error.h"

void pull_buffer_init(struct pull_buffer *buffer) {
    pthread_mutex_init(&buffer->lock, NULL);
    STAILQ_INIT(&buffer->waiting);
    condition_init(&buffer->filled);
}

void pull_buffer_destroy(struct pull_buffer *buffer) {
    condition_destroy(&buffer->filled);
    pthread_mutex_destroy(&buffer->lock);
}

static bool is_stopped(const warren_subscriber *subscriber) {
    return wait_group_is_closed(&subscriber->listener.running);
}

static bool report_closed(warren_error *error) {
    return error_set(error, WARREN_CLOSED, "the subscriber is closed");
}

/* With the lock held: the oldest delivery that can be claimed now, or NULL. */
static struct delivery *first_waiting(warren_subscriber *subscriber) {
    struct delivery *first = NULL;
    while ((first = STAILQ_FIRST(&subscriber->buffer.waiting)) &&
           (is_stopped(subscriber) || first->receipt.claim == CLAIM_RECALLED)) {
        STAILQ_REMOVE_HEAD(&subscriber->buffer.waiting, link);
        warren_conversation_release(&first->conversation);
    }
    return subscriber->listener.is_paused ? NULL : first;
}

static bool has_waiting(warren_subscriber *subscriber) {
    pthread_mutex_lock(&subscriber->buffer.lock);
    const bool has_some = first_waiting(subscriber) != NULL;
    pthread_mutex_unlock(&subscriber->buffer.lock);
    return has_some;
}

void pull_buffer_keep(struct delivery *delivery) {
    warren_subscriber *subscriber = subscriber_of(delivery->listener);
    pthread_mutex_lock(&subscriber->buffer.lock);
    STAILQ_INSERT_TAIL(&subscriber->buffer.waiting, delivery, link);
    const bool has_some = first_waiting(subscriber) != NULL;
    pthread_mutex_unlock(&subscriber->buffer.lock);
    if (has_some)
        condition_broadcast(&subscriber->buffer.filled, NULL);
}

void pull_buffer_resume(warren_listener *listener) {
    if (has_waiting(subscriber_of(listener)))
        condition_broadcast(&subscriber_of(listener)->buffer.filled, NULL);
}

void pull_buffer_stop(warren_listener *listener) {
    warren_subscriber *subscriber = subscriber_of(listener);
    has_waiting(subscriber);
    warren_error closed;
    report_closed(&closed);
    condition_broadcast(&subscriber->buffer.filled, &closed);
}

static struct delivery *claim_next(warren_subscriber *subscriber) {
    struct delivery *delivery = NULL;
    pthread_mutex_lock(&subscriber->buffer.lock);
    while ((delivery = first_waiting(subscriber)) && !delivery_claim_kept(delivery))
        continue;
    if (delivery)
        STAILQ_REMOVE_HEAD(&subscriber->buffer.waiting, link);
    pthread_mutex_unlock(&subscriber->buffer.lock);
    return delivery;
}

static size_t take_waiting(warren_subscriber *subscriber, warren_delivery **deliveries,
                           size_t most) {
    size_t count = 0;
    for (struct delivery *delivery = NULL; count < most && (delivery = claim_next(subscriber));)
        if (subscriber_admit(delivery))
            deliveries[count++] = public_delivery(delivery);
    return count;
}

static bool can_pull(const warren_subscriber *subscriber, warren_error *error) {
    return handle_given(subscriber, "subscriber", error) &&
           (!subscriber->handler ||
            error_set(error, WARREN_WRONG_STATE, "a subscriber with a handler cannot be pulled"));
}

/* A new reference to the future that all who wait share. */
static warren_future *next_filling(warren_subscriber *subscriber, warren_error *error) {
    warren_future *future = condition_future(&subscriber->buffer.filled, error);
    if (is_stopped(subscriber))
        pull_buffer_stop(&subscriber->listener);
    else
        pull_buffer_resume(&subscriber->listener);
    return future;
}

warren_future *warren_subscriber_readable(warren_subscriber *subscriber, warren_error *error) {
    warren_future *filling = can_pull(subscriber, error) ? next_filling(subscriber, error) : NULL;
    warren_future *readable = future_follow(filling, error);
    warren_future_release(filling);
    return readable;
}

static bool await_more(warren_subscriber *subscriber, instant deadline, warren_error *error) {
    warren_future *readable = next_filling(subscriber, error);
    if (!readable)
        return false;
    const bool is_woken = future_await(readable, deadline);
    warren_future_release(readable);
    if (is_stopped(subscriber))
        return report_closed(error);
    return is_woken || future_wait_failed(error, "no more messages came in time");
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
    if (!can_pull(subscriber, error) || !handle_given(deliveries, "result", error) ||
        !check_counts(subscriber, least, most, error))
        return 0;
    const instant deadline = deadline_for(timeout_ms);
    listener_ref(&subscriber->listener); /* Another thread may close it while we wait. */
    size_t count = take_waiting(subscriber, deliveries, most);
    while (count < least && await_more(subscriber, deadline, error))
        count += take_waiting(subscriber, deliveries + count, most - count);
    listener_release(&subscriber->listener);
    return count;
}

warren_delivery *warren_pull(warren_subscriber *subscriber, unsigned timeout_ms,
                             warren_error *error) {
    warren_delivery *delivery = NULL;
    warren_pull_many(subscriber, &delivery, 1, 1, timeout_ms, error);
    return delivery;
}
