/* What a consumer learns when the broker's consumer_timeout strikes. The I/O thread owns it. */
#include "channel/consumer_timeout.h"

#include "channel/broker_error.h"
#include "channel/consumer.h"
#include "core/container.h"
#include "core/error.h"

#include <inttypes.h>

enum {
    CHECK_MS = 5000,
    REMOVAL_MS = 2000, /* A new, empty queue of the same name cannot be told from the old one. */
    REMOVAL_INTERVAL_MS = 25,
    LEAST_TIMEOUT_MS = 1000, /* An earlier cancel has some other cause, such as a failover. */
};

static void check_queue(struct consumer *consumer,
                        void (*done)(struct command_batch *batch, const warren_error *error),
                        instant deadline) {
    struct consumer_timeout *timeout = &consumer->timeout;
    timeout->is_checking = true;
    timeout->count = command_count_queue(consumer->queue);
    timeout->check = (struct command_batch){.commands = &timeout->count, .count = 1, .done = done};
    /* Its own connection, because any other is locked out of an exclusive queue. */
    command_batch_run(&timeout->check, consumer->channel.connection->pool, deadline);
}

static bool is_unused(const struct answer *counts) {
    return !counts->messages && !counts->consumers;
}

static void on_removal_checked(struct command_batch *batch, const warren_error *error) {
    struct consumer *consumer = CONTAINER_OF(batch, struct consumer, timeout.check);
    struct consumer_timeout *timeout = &consumer->timeout;
    const instant next = clock_after_ms(REMOVAL_INTERVAL_MS);
    if (!error && is_unused(&batch->answer) && consumer->want < WANT_STOPPED &&
        next < timeout->removal_deadline) {
        timer_set(consumer_timers(consumer), &timeout->next_check, next);
    } else {
        timeout->is_checking = false;
        consumer_advance(consumer);
    }
}

static void check_removal(struct timer *timer) {
    struct consumer *consumer = CONTAINER_OF(timer, struct consumer, timeout.next_check);
    check_queue(consumer, on_removal_checked, consumer->timeout.removal_deadline);
}

static void note_deletion(struct consumer *consumer) {
    struct consumer_timeout *timeout = &consumer->timeout;
    if (consumer->outgoing.pool &&
        (consumer->delivery_limit.applies || consumer_reads_stream(consumer))) {
        timeout->is_checking = true;
        timeout->removal_deadline = clock_after_ms(REMOVAL_MS);
        timeout->next_check.expired = check_removal;
        timer_set(consumer_timers(consumer), &timeout->next_check, clock_now());
    }
    warren_error error;
    error_set(&error, WARREN_NOT_FOUND,
              "the broker cancelled the consumer, as it does when the queue is deleted");
    consumer_report_interruption(consumer, &error);
}

static void on_checked(struct command_batch *batch, const warren_error *error) {
    struct consumer *consumer = CONTAINER_OF(batch, struct consumer, timeout.check);
    struct consumer_timeout *timeout = &consumer->timeout;
    timeout->is_checking = false;
    /* After a timeout, the deliveries that were taken back wait or have another consumer. */
    if (error ? error->kind == WARREN_NOT_FOUND : is_unused(&batch->answer)) {
        timeout->held_ms = 0;
        note_deletion(consumer);
        consumer_advance(consumer);
        return;
    }
    error_set(&timeout->error, WARREN_TIMEOUT,
              "the broker cancelled the consumer with a delivery unacknowledged for %" PRId64
              " ms, as it does when that has timed out (consumer_timeout)",
              timeout->held_ms);
    consumer_report_interruption(consumer, &timeout->error);
    consumer_restart(consumer);
}

void consumer_timeout_note_cancel(struct consumer *consumer) {
    struct consumer_timeout *timeout = &consumer->timeout;
    if (timeout->is_checking)
        return;
    const instant oldest = wait_limit_oldest_delivery(consumer);
    if (oldest == NEVER || !consumer->outgoing.pool || consumer->deletes_queue) {
        note_deletion(consumer);
        return;
    }
    timeout->held_ms = (clock_now() - oldest) / NS_PER_MS + 1;
    check_queue(consumer, on_checked, clock_after_ms(CHECK_MS));
}

void consumer_timeout_end_channel(struct consumer *consumer, const warren_error *error,
                                  bool is_lost) {
    struct consumer_timeout *timeout = &consumer->timeout;
    uint64_t named_ms = 0;
    if (timer_is_set(&timeout->next_check)) {
        timer_clear(consumer_timers(consumer), &timeout->next_check);
    } else if (timeout->is_checking) {
        command_batch_cancel(&timeout->check);
    } else if (timeout->held_ms) {
        error = &timeout->error;
        is_lost = false;
        timeout->has_struck = timeout->held_ms >= LEAST_TIMEOUT_MS;
    }
    if (error && broker_error_read_timeout(error, &named_ms)) {
        timeout->has_struck = true;
        timeout->held_ms = named_ms
                               ? (int64_t)named_ms
                               : (clock_now() - wait_limit_oldest_delivery(consumer)) / NS_PER_MS;
    }
    if (timeout->has_struck && timeout->held_ms > 0)
        timeout->known_ms = timeout->held_ms;
    timeout->cause = error && (!is_lost || broker_error_is_connection_error(error)) ? error : NULL;
    consumer_lose_receipts(consumer);
    timeout->cause = NULL;
    timeout->has_struck = timeout->is_checking = false;
    timeout->held_ms = 0;
}
