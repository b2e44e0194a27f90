/* A lock that programs share through the broker. The I/O thread owns it. */
#include "endpoints/receive/queue_lock.h"

#include "core/container.h"
#include "core/error.h"

static const struct backoff pauses = {.min_ms = 20, .max_ms = 500};

static struct queue_lock *lock_of(struct channel *channel) {
    return CONTAINER_OF(channel, struct queue_lock, channel);
}

static void ask(struct queue_lock *lock, enum queue_lock_state state, enum command_kind kind) {
    struct command command = {.kind = kind, .exclusive = true};
    memcpy(command.queue, lock->name, NAME_SIZE);
    lock->state = state;
    /* If this fails the channel is ending, and its event follows. */
    channel_command(&lock->channel, &command, NULL);
}

static void become_free(struct queue_lock *lock, const warren_error *error) {
    channel_close(&lock->channel);
    lock->state = LOCK_FREE;
    lock->changed(lock, lock->is_wanted ? error : NULL);
}

static void try_to_take(struct timer *retry) {
    struct queue_lock *lock = CONTAINER_OF(retry, struct queue_lock, retry);
    warren_error error;
    if (!channel_open(&lock->channel, &error))
        become_free(lock, &error);
}

static void on_opened(struct channel *channel) {
    ask(lock_of(channel), LOCK_DECLARING, COMMAND_DECLARE_QUEUE);
}

/* An attempt is finished even if the lock is no longer wanted. Only the holder may delete the
 * queue, and one that stayed would keep other connections out. */
static void on_answered(struct channel *channel, const struct answer *answer) {
    struct queue_lock *lock = lock_of(channel);
    if (lock->state == LOCK_DECLARING) {
        ask(lock, LOCK_CONSUMING, COMMAND_CONSUME);
    } else if (lock->state == LOCK_DELETING) {
        channel_abort(channel);
    } else if (lock->is_wanted) {
        lock->state = LOCK_HELD;
        lock->changed(lock, NULL);
    } else {
        ask(lock, LOCK_DELETING, COMMAND_DELETE_QUEUE);
    }
}

/* Another connection causes a 405. Another channel causes a 403, or a 404 as it lets go. */
static bool is_held_elsewhere(const struct queue_lock *lock, const warren_error *error) {
    if (lock->state == LOCK_DECLARING)
        return error->kind == WARREN_CONFLICT && error->retryable;
    return lock->state == LOCK_CONSUMING &&
           (error->kind == WARREN_NOT_FOUND || strstr(error->message, "exclusive"));
}

static void on_ended(struct channel *channel, const warren_error *error) {
    struct queue_lock *lock = lock_of(channel);
    warren_error deleted;
    if (!error) {
        error_set(&deleted, WARREN_NOT_FOUND, "the lock \"%s\" was deleted", lock->name);
        become_free(lock, &deleted);
    } else if (lock->is_wanted && is_held_elsewhere(lock, error)) {
        lock->state = LOCK_WAITING;
        timer_set(&channel->connection->loop->timers, &lock->retry,
                  backoff_jittered_deadline(pauses, lock->refusals++));
    } else {
        become_free(lock, error);
    }
}

static void on_cancelled(struct channel *channel) {
    if (lock_of(channel)->state == LOCK_HELD)
        channel_abort(channel);
}

/* A message in the lock's queue means nothing, but must not run into the consumer timeout. */
static void on_delivered(struct channel *channel, const struct arrival *arrival) {
    channel_settle(channel, arrival->tag, SETTLE_ACK, false, NULL);
}

void queue_lock_take(struct queue_lock *lock, struct connection *connection) {
    static const struct channel_events events = {
        .opened = on_opened,
        .ended = on_ended,
        .answered = on_answered,
        .delivered = on_delivered,
        .cancelled = on_cancelled,
    };
    channel_init(&lock->channel, connection, CHANNEL_RECEIVING, &events);
    lock->retry.expired = try_to_take;
    lock->is_wanted = true;
    lock->state = LOCK_WAITING;
    timer_set(&connection->loop->timers, &lock->retry, clock_now());
}

void queue_lock_release(struct queue_lock *lock) {
    if (!lock->is_wanted)
        return;
    lock->is_wanted = false;
    timer_clear(&lock->channel.connection->loop->timers, &lock->retry);
    if (!lock->channel.number) {
        channel_close(&lock->channel);
        lock->state = LOCK_FREE;
    } else if (lock->state == LOCK_HELD) {
        ask(lock, LOCK_DELETING, COMMAND_DELETE_QUEUE);
    } else if (lock->state == LOCK_WAITING) {
        channel_abort(&lock->channel);
    }
}
