/* What a consumer learns when the broker's consumer_timeout strikes. The I/O thread owns it. */
#include "channel/consumer_timeout.h"

#include "channel/broker_error.h"
#include "channel/consumer.h"
#include "core/container.h"
#include "core/error.h"

#include <inttypes.h>

enum {
    CHECK_MS = 5000,
    LEAST_TIMEOUT_MS = 1000, /* An earlier cancel has some other cause, such as a failover. */
};

static void report_deletion(struct consumer *consumer) {
    warren_error error;
    error_set(&error, WARREN_NOT_FOUND,
              "the broker cancelled the consumer, as it does when the queue is deleted");
    consumer_report_interruption(consumer, &error);
}

static void on_checked(struct command_batch *batch, const warren_error *error) {
    struct consumer *consumer = CONTAINER_OF(batch, struct consumer, timeout.check);
    struct consumer_timeout *timeout = &consumer->timeout;
    timeout->is_checking = false;
    /* A quorum queue cancels its consumers before its name is removed, and meanwhile counts as
     * empty. After a timeout, the deliveries that were taken back wait or have another consumer. */
    if (error ? error->kind == WARREN_NOT_FOUND
              : !batch->answer.messages && !batch->answer.consumers) {
        timeout->held_ms = 0;
        report_deletion(consumer);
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
        report_deletion(consumer);
        return;
    }
    timeout->held_ms = (clock_now() - oldest) / NS_PER_MS + 1;
    timeout->is_checking = true;
    timeout->count = command_count_queue(consumer->queue);
    timeout->check =
        (struct command_batch){.commands = &timeout->count, .count = 1, .done = on_checked};
    command_batch_run(&timeout->check, consumer->outgoing.pool, clock_after_ms(CHECK_MS));
}

void consumer_timeout_end_channel(struct consumer *consumer, const warren_error *error,
                                  bool is_lost) {
    struct consumer_timeout *timeout = &consumer->timeout;
    uint64_t named_ms = 0;
    if (timeout->is_checking) {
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
