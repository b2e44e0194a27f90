/* A retry that waits in the listener's memory. The I/O thread owns it. */
#include "endpoints/receive/memory_retry.h"

#include "core/container.h"
#include "endpoints/receive/listener.h"

#include <stdlib.h>

bool memory_retry_has_time(const struct delivery *delivery, unsigned delay_ms) {
    return clock_after_ms(delay_ms) < clock_add_ms(memory_retry_arrived_at(delivery),
                                                   unacked_limit_ms(&delivery->listener->consumer));
}

static void end_wait(warren_listener *listener) {
    unacked_end_wait(&listener->consumer);
    copy_denials_review(listener);
}

static void on_due(struct timer *timer) {
    struct memory_retry *retry = CONTAINER_OF(timer, struct memory_retry, timer);
    struct delivery *failed = retry->delivery;
    warren_listener *listener = failed->listener;
    struct consumer *consumer = &listener->consumer;
    const struct arrival arrival = consumer->events->arrival_of(&failed->receipt);
    struct delivery *next = delivery_new(listener, &arrival);
    end_wait(listener);
    if (!next) {
        consumer_settle(consumer, &failed->receipt, SETTLE_HAND_BACK);
        return;
    }
    next->rejections = failed->rejections;
    next->memory_retry = retry;
    failed->memory_retry = NULL;
    retry->delivery = next;
    retry->attempts++;
    consumer_replace_receipt(consumer, &failed->receipt, &next->receipt);
    pipeline_offer(next);
}

bool memory_retry_start(struct delivery *delivery, unsigned delay_ms) {
    struct consumer *consumer = &delivery->listener->consumer;
    if (!delivery->memory_retry) {
        delivery->memory_retry = malloc(sizeof *delivery->memory_retry);
        if (!delivery->memory_retry)
            return false;
        *delivery->memory_retry = (struct memory_retry){
            .arrived_at = delivery->receipt.arrived_at,
            .delivery = delivery,
            .timer.expired = on_due,
        };
    }
    timer_set(consumer_timers(consumer), &delivery->memory_retry->timer, clock_after_ms(delay_ms));
    unacked_begin_wait(consumer, &delivery->receipt);
    copy_denials_review(delivery->listener);
    return true;
}

void memory_retry_cancel(struct delivery *delivery) {
    struct timer *timer = &delivery->memory_retry->timer;
    if (!timer_is_set(timer))
        return;
    timer_clear(consumer_timers(&delivery->listener->consumer), timer);
    end_wait(delivery->listener);
}
