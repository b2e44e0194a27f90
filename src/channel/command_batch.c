/* Commands that run in order on one pooled channel. The I/O thread owns it. */
#include "channel/command_batch.h"

#include "channel/broker_error.h"
#include "core/container.h"
#include "core/error.h"

static struct command_batch *batch_of(struct lease *lease) {
    return CONTAINER_OF(lease, struct command_batch, lease);
}

static void finish(struct command_batch *batch, const warren_error *error) {
    timer_clear(&batch->lease.pool->connection->loop->timers, &batch->timer);
    batch->done(batch, error);
}

/* Only the oldest command has an attempt, so one that may need it from the start waits for its
 * turn. */
static void advance(struct command_batch *batch) {
    while (batch->next < batch->count && command_is_default_exchange(&batch->commands[batch->next]))
        batch->sent = ++batch->next;
    if (batch->next == batch->count) {
        lease_release(&batch->lease);
        finish(batch, NULL);
        return;
    }
    /* If sending fails the channel is ending, and on_ended follows. */
    for (; batch->sent < batch->count; batch->sent++) {
        const struct command *command = &batch->commands[batch->sent];
        if (batch->sent == batch->next)
            declaration_attempt_send(&batch->attempt, batch->lease.channel, command);
        else if (command->requirement || command->creates_if_missing ||
                 command_is_default_exchange(command))
            return;
        else
            channel_command(batch->lease.channel, command, NULL);
    }
}

static void on_granted(struct lease *lease) {
    struct command_batch *batch = batch_of(lease);
    batch->was_asked = true;
    batch->sent = batch->next;
    advance(batch);
}

static void on_answered(struct lease *lease, const struct answer *answer) {
    struct command_batch *batch = batch_of(lease);
    if (!declaration_attempt_note_answer(&batch->attempt, lease->pool->connection,
                                         &batch->commands[batch->next]))
        return;
    batch->answer = *answer;
    batch->next++;
    advance(batch);
}

static void on_refused(struct command_batch *batch, warren_error error) {
    const struct command *command = &batch->commands[batch->next];
    /* Anyone may publish to an exclusive queue, and being locked out shows that it exists. */
    const bool is_found = batch->is_for_sender && command->passive && batch->count == 1 &&
                          broker_error_is_locked(&error);
    if (declaration_attempt_retry(&batch->attempt, batch->lease.pool->connection, command, &error))
        lease_request(&batch->lease);
    else
        finish(batch, is_found ? NULL : &error);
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
    struct command last_sent = batch->commands[batch->next];
    last_sent.passive &= !batch->attempt.was_missing;
    warren_error fatal;
    if (!is_lost) {
        on_refused(batch, *error);
    } else if (!fatal_declarations_allow(&lease->pool->connection->fatal_declarations, &last_sent,
                                         &fatal)) {
        finish(batch, &fatal);
    } else if (may_repeat(batch) && !lease->pool->connection->leaving) {
        batch->next = 0;
        batch->attempt = (struct declaration_attempt){0};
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
        .granted = on_granted,
        .ended = on_ended,
        .answered = on_answered,
    };
    /* An exclusive queue belongs to the connection that declares it, which must be the one that
     * consumes. */
    if (batch->commands[0].exclusive)
        pool = pool->primary->pool;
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
