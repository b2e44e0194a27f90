/* Commands that run in order on one pooled channel. The I/O thread owns it. */
#include "channel/command_batch.h"

#include "core/container.h"
#include "core/error.h"

static struct command_batch *batch_of(struct lease *lease) {
    return CONTAINER_OF(lease, struct command_batch, lease);
}

static void finish(struct command_batch *batch, const warren_error *error) {
    timer_clear(&batch->lease.pool->connection->loop->timers, &batch->timer);
    batch->done(batch, error);
}

static void send_all(struct lease *lease) {
    struct command_batch *batch = batch_of(lease);
    batch->was_asked = true;
    /* If this fails the channel is ending, and on_ended follows. */
    for (size_t i = 0; i < batch->count; i++)
        channel_command(lease->channel, &batch->commands[i], NULL);
}

static void on_answered(struct lease *lease, const struct answer *answer) {
    struct command_batch *batch = batch_of(lease);
    batch->answer = *answer;
    if (++batch->next < batch->count)
        return;
    lease_release(lease);
    finish(batch, NULL);
}

/* A repeated purge or delete could remove what has arrived since the first. */
static bool may_repeat(const struct command_batch *batch) {
    for (size_t i = 0; i < batch->count; i++) {
        const enum command_kind kind = batch->commands[i].kind;
        if (kind == COMMAND_PURGE_QUEUE || kind == COMMAND_DELETE_QUEUE ||
            kind == COMMAND_DELETE_EXCHANGE)
            return false;
    }
    return true;
}

static void on_ended(struct lease *lease, const warren_error *error, bool is_lost) {
    struct command_batch *batch = batch_of(lease);
    if (!is_lost) {
        finish(batch, error);
    } else if (may_repeat(batch) && !lease->pool->connection->leaving) {
        batch->next = 0;
        lease_request(lease);
    } else {
        warren_error uncertain;
        error_set(&uncertain, WARREN_UNCERTAIN, "the broker may or may not have done it: %s",
                  error->message);
        finish(batch, &uncertain);
    }
}

static void on_deadline(struct timer *timer) {
    struct command_batch *batch = CONTAINER_OF(timer, struct command_batch, timer);
    const bool was_asked = batch->was_asked;
    warren_error error;
    connection_explain_delay(batch->lease.pool->connection,
                             was_asked ? "the broker has not answered, and may still do it"
                                       : "the broker was not asked",
                             &error);
    if (was_asked)
        error_set(&error, WARREN_UNCERTAIN, "%s", error.message);
    lease_abandon(&batch->lease);
    finish(batch, &error);
}

void command_batch_run(struct command_batch *batch, struct pool *pool, instant deadline) {
    static const struct lease_events events = {
        .granted = send_all,
        .ended = on_ended,
        .answered = on_answered,
    };
    batch->lease =
        (struct lease){.pool = pool, .events = &events, .is_brief = !batch->is_for_sender};
    batch->timer.expired = on_deadline;
    timer_set(&pool->connection->loop->timers, &batch->timer, deadline);
    lease_request(&batch->lease);
}

void command_batch_cancel(struct command_batch *batch) {
    timer_clear(&batch->lease.pool->connection->loop->timers, &batch->timer);
    lease_abandon(&batch->lease);
}
