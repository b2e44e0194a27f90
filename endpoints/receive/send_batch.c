/* Sends a batch of messages. The I/O thread owns a batch while its caller waits. */
#include "endpoints/receive/send_batch.h"

#include "core/container.h"
#include "core/error.h"
#include "dispatch/future.h"

struct send_batch {
    warren_node *node;
    struct batched_send *sends;
    size_t count;
    size_t unconfirmed;
    bool has_ended;
    struct refusals *refusals;
    warren_future *done;
    struct send_queue send_queue;
    struct connection_observer observer;
    struct timer deadline;
};

/* The caller may free the batch as soon as its future is done. */
static void end(struct send_batch *batch, const warren_error *error) {
    batch->has_ended = true;
    timer_clear(&batch->node->loop.timers, &batch->deadline);
    connection_forget(&batch->node->connection, &batch->observer);
    send_queue_close(&batch->send_queue);
    warren_future *done = warren_future_ref(batch->done);
    future_complete(done, NULL, error);
    warren_future_release(done);
}

static void end_as_closed(struct send_batch *batch) {
    warren_error error;
    error_set(&error, WARREN_CLOSED, "the node is closed");
    end(batch, &error);
}

/* With nothing left, the timer ends the batch at once, outside the send queue's callback. */
static void note_progress(struct send_batch *batch) {
    timer_set(&batch->node->loop.timers, &batch->deadline,
              clock_after_ms(batch->unconfirmed ? batch->node->settings.timeout_ms : 0));
}

static void on_deadline(struct timer *timer) {
    struct send_batch *batch = CONTAINER_OF(timer, struct send_batch, deadline);
    warren_error error;
    connection_explain_delay(batch->node->publishing->connection, "the copies have no confirm",
                             &error);
    end(batch, batch->unconfirmed ? &error : NULL);
}

static void on_connection(struct connection_observer *observer, enum connection_event event) {
    if (event == CONNECTION_LEAVING || event == CONNECTION_ENDED)
        end_as_closed(CONTAINER_OF(observer, struct send_batch, observer));
}

static void on_sent(struct send *send, const warren_error *error) {
    struct batched_send *sent = CONTAINER_OF(send, struct batched_send, send);
    struct send_batch *batch = sent->batch;
    if (batch->has_ended)
        return;
    sent->is_confirmed = !error;
    if (error && batch->refusals->count++ == 0)
        batch->refusals->first = *error;
    batch->unconfirmed--;
    note_progress(batch);
}

static void start(void *argument) {
    struct send_batch *batch = argument;
    struct connection *connection = &batch->node->connection;
    send_queue_open(&batch->send_queue, batch->node->publishing);
    connection_observe(connection, &batch->observer);
    note_progress(batch);
    for (struct batched_send *next = batch->sends; next < batch->sends + batch->count; next++) {
        next->batch = batch;
        next->send = (struct send){{next->exchange, next->key}, next->message, true, on_sent};
        send_queue_add(&batch->send_queue, &next->send);
    }
    if (connection->leaving || connection->ended)
        end_as_closed(batch);
}

bool send_batch_run(warren_node *node, struct batched_send *sends, size_t count,
                    struct refusals *refusals, warren_error *error) {
    struct send_batch batch = {
        .node = node,
        .sends = sends,
        .count = count,
        .unconfirmed = count,
        .refusals = refusals,
        .done = warren_future_new(error),
        .observer.notify = on_connection,
        .deadline.expired = on_deadline,
    };
    const bool has_begun = batch.done && node_call(node, start, &batch, error);
    const bool is_done = has_begun && future_succeeds(batch.done, error);
    /* A cancelled task stops waiting, but the I/O thread uses the batch until its deadline. */
    if (has_begun)
        future_block(batch.done, NEVER);
    warren_future_release(batch.done);
    return is_done;
}
