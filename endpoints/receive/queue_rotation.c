/* Reads a quorum queue without returning any message to it. The I/O thread owns the rotation. */
#include "endpoints/receive/queue_rotation.h"

#include "core/container.h"
#include "core/error.h"
#include "dispatch/future.h"
#include "endpoints/receive/copy_writer.h"
#include "endpoints/receive/digest.h"
#include "endpoints/receive/queue_lock.h"
#include "exchange/names.h"

enum {
    /* If a page does not fill in this time, someone else has taken its messages. It is long,
     * because the broker returns a delivery that crosses the cancel. */
    QUIET_MS = 2000,
    /* The broker also answers 0 if a quorum queue takes over 250 ms to count. */
    COUNTS_OF_EMPTY_QUEUE = 3,
    MOST_LAST_TRIES = 64, /* To send refused copies when there is nothing new to take. */
};

enum state {
    STARTING, /* Taking the lock, and opening the channels. */
    TESTING,  /* Publishing to the lock's queue. */
    IDLE,
    COUNTING,
    SETTING_PREFETCH,
    SUBSCRIBING,
    FILLING,
    CANCELLING,
    CONFIRMING,
    SAVING, /* The deliveries are lost, and the broker may drop them. Their copies still go. */
    ENDED,
};

struct queue_rotation {
    struct refcount refs; /* The caller's, and the I/O thread's until the channels have closed. */
    warren_node *node;
    char queue[NAME_SIZE];
    char exchange[NAME_SIZE];
    warren_future *awaited; /* The start or a step. */
    warren_future *closed;
    enum state state;
    warren_error failure; /* What ended it. */
    warren_error closing; /* Why the last acks may be lost, if they may. */
    struct queue_lock lock;
    struct channel channel;
    uint16_t prefetch; /* The channel's. */
    struct copy_writer writer;
    struct connection_observer observer;
    struct timer deadline;
    struct timer quiet;

    struct rotation_step *step;
    size_t page_size;
    size_t missing; /* From the page. */
    unsigned counts;
    unsigned refusals; /* Rounds of this step in which copies were refused. */
    unsigned last_tries;
};

static struct queue_rotation *rotation_of(struct channel *channel) {
    return CONTAINER_OF(channel, struct queue_rotation, channel);
}

static uint64_t lesser(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static void release(struct queue_rotation *rotation) {
    if (!refcount_drop(&rotation->refs))
        return;
    warren_future_release(rotation->awaited);
    warren_future_release(rotation->closed);
    node_release(rotation->node);
    free(rotation);
}

static void note_progress(struct queue_rotation *rotation) {
    timer_set(&rotation->node->loop.timers, &rotation->deadline,
              clock_after_ms(rotation->node->settings.timeout_ms));
}

/* ---- Ending ---- */

static void answer_caller(struct queue_rotation *rotation, const warren_error *error) {
    rotation->state = error ? ENDED : IDLE;
    rotation->step = NULL;
    timer_clear(&rotation->node->loop.timers, &rotation->deadline);
    timer_clear(&rotation->node->loop.timers, &rotation->quiet);
    warren_future *awaited = rotation->awaited;
    rotation->awaited = NULL;
    if (awaited)
        future_complete(awaited, NULL, error);
    warren_future_release(awaited);
}

/* The lock goes last, so that the next holder finds every message. It may free the rotation. */
static void continue_closing(struct queue_rotation *rotation) {
    if (rotation->channel.number)
        return;
    queue_lock_release(&rotation->lock);
    if (rotation->lock.state != LOCK_FREE || rotation->writer.channel.number)
        return;
    future_complete(rotation->closed, NULL, rotation->closing.kind ? &rotation->closing : NULL);
    release(rotation);
}

/* It may free the rotation. */
static void end(struct queue_rotation *rotation, const warren_error *cause) {
    if (rotation->state == ENDED)
        return;
    if (rotation->state != SAVING)
        rotation->failure = *cause;
    answer_caller(rotation, &rotation->failure);
    connection_forget(&rotation->node->connection, &rotation->observer);
    copy_writer_close(&rotation->writer);
    channel_abort(&rotation->channel);
    continue_closing(rotation);
}

static void save_copies_and_end(struct queue_rotation *rotation, const warren_error *cause) {
    if (rotation->state == SAVING)
        return;
    if (!rotation->step || !rotation->writer.count || !copy_writer_is_busy(&rotation->writer)) {
        end(rotation, cause);
        return;
    }
    rotation->failure = *cause;
    rotation->state = SAVING;
    timer_clear(&rotation->node->loop.timers, &rotation->quiet);
}

static void end_as_closed(void *rotation) {
    warren_error error;
    error_set(&error, WARREN_CLOSED, "the node is closed");
    end(rotation, &error);
}

static void on_ended(struct channel *channel, const warren_error *error) {
    struct queue_rotation *rotation = rotation_of(channel);
    channel_close(channel);
    if (error)
        rotation->closing = *error;
    if (rotation->state == ENDED)
        continue_closing(rotation);
    else
        save_copies_and_end(rotation, &rotation->closing);
}

static void on_cancelled(struct channel *channel) {
    warren_error error;
    error_set(&error, WARREN_NOT_FOUND, "\"%s\" was deleted", rotation_of(channel)->queue);
    end(rotation_of(channel), &error);
}

static void on_deadline(struct timer *timer) {
    struct queue_rotation *rotation = CONTAINER_OF(timer, struct queue_rotation, deadline);
    warren_error error;
    if (rotation->state == STARTING && rotation->lock.refusals)
        error_set(&error, WARREN_TIMEOUT, "another list, replay or purge is still reading \"%s\"",
                  rotation->queue);
    else if (rotation->state == TESTING || rotation->state == CONFIRMING)
        connection_explain_delay(rotation->writer.channel.connection,
                                 "reading a quorum queue needs confirms, and none came", &error);
    else
        connection_explain_delay(&rotation->node->connection, "the queue was not read", &error);
    end(rotation, &error);
}

/* A closing node waits for the channel, so a step can finish first. */
static void on_connection(struct connection_observer *observer, enum connection_event event) {
    struct queue_rotation *rotation = CONTAINER_OF(observer, struct queue_rotation, observer);
    if (event == CONNECTION_ENDED || (event == CONNECTION_LEAVING && !rotation->step))
        end_as_closed(rotation);
}

/* ---- Taking a page ---- */

static void ask(struct queue_rotation *rotation, enum state state, struct command command) {
    memcpy(command.queue, rotation->queue, NAME_SIZE);
    rotation->state = state;
    /* If this fails the channel is ending, and its event follows. */
    channel_command(&rotation->channel, &command, NULL);
}

static void count_queue(struct queue_rotation *rotation) {
    ask(rotation, COUNTING, (struct command){.kind = COMMAND_DECLARE_QUEUE, .passive = true});
}

static void stop_filling(struct timer *quiet) {
    struct queue_rotation *rotation = CONTAINER_OF(quiet, struct queue_rotation, quiet);
    timer_clear(&rotation->node->loop.timers, quiet);
    ask(rotation, CANCELLING, (struct command){.kind = COMMAND_CANCEL});
}

static void keep_filling(struct queue_rotation *rotation) {
    rotation->state = FILLING;
    if (rotation->missing)
        timer_set(&rotation->node->loop.timers, &rotation->quiet, clock_after_ms(QUIET_MS));
    else
        stop_filling(&rotation->quiet);
}

static void on_delivered(struct channel *channel, const struct arrival *arrival) {
    struct queue_rotation *rotation = rotation_of(channel);
    if (!rotation->step || rotation->state == SAVING)
        return;
    rotation->step->taken++;
    rotation->missing -= rotation->missing > 0;
    note_progress(rotation);
    warren_message *copy = rotation->step->replace(rotation->step, arrival);
    struct replacement replacement = {arrival->tag, rotation->exchange, .copy = copy,
                                      .is_removal = !copy};
    text_format(replacement.key, NAME_SIZE, "%s",
                *rotation->exchange ? arrival->route.key : rotation->queue);
    warren_error error;
    if (copy && !message_is_sound(copy)) {
        error_set(&error, copy->fault_kind, "%s", copy->fault);
        warren_message_release(copy);
        end(rotation, &error);
    } else if (!copy_writer_add(&rotation->writer, replacement, &error)) {
        end(rotation, &error);
    } else if (rotation->state == FILLING) {
        keep_filling(rotation);
    }
}

/* ---- Putting it back ---- */

static void finish_step(struct queue_rotation *rotation) {
    answer_caller(rotation, NULL);
    if (rotation->node->connection.leaving)
        end_as_closed(rotation);
}

/* Whether it has been round the whole queue, so that all that it holds are its own copies. */
static bool holds_only_copies(const struct queue_rotation *rotation) {
    return rotation->step->taken >= rotation->step->length + rotation->writer.count;
}

/* A copy has not been delivered before, so it survives one return under any limit but 0. */
static void give_up(struct queue_rotation *rotation) {
    if (holds_only_copies(rotation)) {
        log_write(&rotation->node->log, WARREN_LOG_WARNING, NULL,
                  "\"%s\" is too far over its length limit to take %zu copies, so those messages "
                  "were returned; the broker drops them if its delivery limit is 0",
                  rotation->queue, rotation->writer.count);
        rotation->step->has_returned = true;
        copy_writer_hand_back(&rotation->writer, &rotation->channel);
        finish_step(rotation);
        return;
    }
    warren_error error;
    error_set(&error, WARREN_FULL, "\"%s\" refuses to take back what was read from it",
              rotation->queue);
    end(rotation, &error);
}

/* A queue that refuses messages when it is full can be over its limit, by what was on its way when
 * it filled up. It does not count unacknowledged messages, so taking more makes room. It then
 * accepts a burst of copies in the same way, though of no certain size. A transaction would not
 * help: the broker answers tx.commit-ok even if a quorum queue refused the messages. */
static void on_refused(struct queue_rotation *rotation) {
    rotation->last_tries += holds_only_copies(rotation);
    if (rotation->last_tries > MOST_LAST_TRIES) {
        give_up(rotation);
    } else if (rotation->refusals++ == 0) {
        copy_writer_send_again(&rotation->writer);
    } else {
        rotation->page_size = lesser(2 * rotation->page_size, ROTATION_PAGE_SIZE);
        count_queue(rotation);
    }
}

/* The acks wait for the cancel, or else each would let another message in. */
static void settle_when_confirmed(struct queue_rotation *rotation) {
    if (copy_writer_is_busy(&rotation->writer))
        return;
    rotation->step->removed += copy_writer_acknowledge(&rotation->writer, &rotation->channel);
    if (rotation->writer.count)
        on_refused(rotation);
    else
        finish_step(rotation);
}

static void on_page_taken(struct queue_rotation *rotation) {
    rotation->state = CONFIRMING;
    if (rotation->refusals && !copy_writer_is_busy(&rotation->writer))
        copy_writer_send_again(&rotation->writer);
    else
        settle_when_confirmed(rotation);
}

/* The prefetch is never more than the queue holds, so the consumer has no room left when it is
 * cancelled. */
static void on_counted(struct queue_rotation *rotation, uint64_t length) {
    struct rotation_step *step = rotation->step;
    if (!length && ++rotation->counts < COUNTS_OF_EMPTY_QUEUE) {
        count_queue(rotation);
        return;
    }
    if (!rotation->refusals) {
        step->length = length;
        length -= lesser(length, step->skip);
    }
    rotation->missing = lesser(length, rotation->page_size);
    if (!rotation->missing) {
        rotation->last_tries++;
        on_page_taken(rotation);
    } else if (rotation->missing == rotation->prefetch) {
        ask(rotation, SUBSCRIBING, (struct command){.kind = COMMAND_CONSUME});
    } else {
        rotation->prefetch = (uint16_t)rotation->missing;
        ask(rotation, SETTING_PREFETCH,
            (struct command){.kind = COMMAND_PREFETCH, .prefetch = rotation->prefetch});
    }
}

static void on_answered(struct channel *channel, const struct answer *answer) {
    struct queue_rotation *rotation = rotation_of(channel);
    if (rotation->state == COUNTING)
        on_counted(rotation, answer->messages);
    else if (rotation->state == SETTING_PREFETCH)
        ask(rotation, SUBSCRIBING, (struct command){.kind = COMMAND_CONSUME});
    else if (rotation->state == SUBSCRIBING)
        keep_filling(rotation);
    else if (rotation->state == CANCELLING)
        on_page_taken(rotation);
}

/* ---- Starting ---- */

/* A user who may not publish, or a broker with an alarm, must fail before a message is taken. */
static void test_when_ready(struct queue_rotation *rotation) {
    if (rotation->lock.state != LOCK_HELD || !rotation->channel.is_open ||
        !rotation->writer.is_ready)
        return;
    rotation->state = TESTING;
    note_progress(rotation);
    struct replacement test = {.exchange = "", .copy = message_new(0)};
    memcpy(test.key, rotation->lock.name, NAME_SIZE);
    message_seal(test.copy);
    warren_error error;
    if (!(message_is_sound(test.copy) || error_no_memory(&error)) ||
        !copy_writer_add(&rotation->writer, test, &error))
        end(rotation, &error);
}

static void on_tested(struct queue_rotation *rotation) {
    copy_writer_acknowledge(&rotation->writer, &rotation->channel);
    warren_error error;
    error_set(&error, WARREN_FULL, "reading a quorum queue publishes, and the broker refuses that");
    if (rotation->writer.count)
        end(rotation, &error);
    else
        answer_caller(rotation, NULL);
}

static void on_opened(struct channel *channel) {
    test_when_ready(rotation_of(channel));
}

static void on_lock_changed(struct queue_lock *lock, const warren_error *error) {
    struct queue_rotation *rotation = CONTAINER_OF(lock, struct queue_rotation, lock);
    if (rotation->state == ENDED) {
        continue_closing(rotation);
    } else if (error) {
        warren_error cause = *error;
        if (rotation->state == STARTING)
            error_prefix(&cause, "reading the quorum queue \"%s\" needs a lock", rotation->queue);
        save_copies_and_end(rotation, &cause);
    } else {
        test_when_ready(rotation);
    }
}

static void on_writer_changed(struct copy_writer *writer, const warren_error *error) {
    struct queue_rotation *rotation = CONTAINER_OF(writer, struct queue_rotation, writer);
    if (rotation->state == ENDED) {
        continue_closing(rotation);
    } else if (error) {
        warren_error cause = *error;
        error_prefix(&cause, "reading the quorum queue \"%s\" publishes copies to it",
                     rotation->queue);
        end(rotation, &cause);
    } else if (rotation->state == STARTING) {
        test_when_ready(rotation);
    } else if (rotation->state == CONFIRMING) {
        note_progress(rotation);
        settle_when_confirmed(rotation);
    } else if (rotation->state == TESTING && !copy_writer_is_busy(writer)) {
        on_tested(rotation);
    } else if (rotation->state == SAVING && !copy_writer_is_busy(writer)) {
        end(rotation, &rotation->failure);
    }
}

struct request {
    struct queue_rotation *rotation;
    struct rotation_step *step;
    warren_future *done;
};

static void start(void *argument) {
    static const struct channel_events events = {
        .opened = on_opened,
        .ended = on_ended,
        .answered = on_answered,
        .delivered = on_delivered,
        .cancelled = on_cancelled,
    };
    const struct request *request = argument;
    struct queue_rotation *rotation = request->rotation;
    struct connection *connection = &rotation->node->connection;
    refcount_add(&rotation->refs);
    rotation->state = STARTING;
    rotation->awaited = warren_future_ref(request->done);
    note_progress(rotation);
    connection_observe(connection, &rotation->observer);
    channel_init(&rotation->channel, connection, CHANNEL_RECEIVING, &events);
    queue_lock_take(&rotation->lock, connection);
    warren_error error;
    if (!copy_writer_open(&rotation->writer, rotation->node->publishing->connection, &error) ||
        !channel_open(&rotation->channel, &error))
        end(rotation, &error);
    else if (connection->leaving || connection->ended)
        end_as_closed(rotation);
}

static void begin_step(void *argument) {
    const struct request *request = argument;
    struct queue_rotation *rotation = request->rotation;
    if (rotation->state == ENDED) {
        future_complete(request->done, NULL, &rotation->failure);
        return;
    }
    rotation->awaited = warren_future_ref(request->done);
    rotation->step = request->step;
    rotation->page_size = lesser(request->step->most, ROTATION_PAGE_SIZE);
    rotation->counts = rotation->refusals = rotation->last_tries = 0;
    note_progress(rotation);
    count_queue(rotation);
}

/* ---- On the caller's thread ---- */

static bool run(struct queue_rotation *rotation, void (*function)(void *request),
                struct rotation_step *step, warren_error *error) {
    struct request request = {rotation, step, warren_future_new(error)};
    const bool has_begun = request.done && node_call(rotation->node, function, &request, error);
    const bool is_done = has_begun && future_succeeds(request.done, error);
    /* A cancelled task stops waiting, but the I/O thread uses the step until its deadline. */
    if (has_begun && step)
        future_block(request.done, NEVER);
    warren_future_release(request.done);
    return is_done;
}

struct queue_rotation *queue_rotation_open(warren_node *node, const char queue[NAME_SIZE],
                                           const char exchange[NAME_SIZE], warren_error *error) {
    struct queue_rotation *rotation = allocate(sizeof *rotation, error);
    if (!rotation)
        return NULL;
    *rotation = (struct queue_rotation){
        .refs = {1},
        .node = node_ref(node),
        .closed = warren_future_new(error),
        .state = ENDED,
        .lock.changed = on_lock_changed,
        .writer.changed = on_writer_changed,
        .observer.notify = on_connection,
        .deadline.expired = on_deadline,
        .quiet.expired = stop_filling,
    };
    memcpy(rotation->queue, queue, NAME_SIZE);
    memcpy(rotation->exchange, exchange, NAME_SIZE);
    char digest[DIGEST_TEXT_SIZE];
    if (rotation->closed && (digest_text(digest, queue, NULL) || error_no_memory(error)) &&
        name_format(rotation->lock.name, "name of the lock", error, NAME_OF_LOCK,
                    node->settings.space, digest) &&
        run(rotation, start, NULL, error))
        return rotation;
    if (refcount_is_sole(&rotation->refs))
        release(rotation);
    else
        queue_rotation_close(rotation, NULL);
    return NULL;
}

bool queue_rotation_step(struct queue_rotation *rotation, struct rotation_step *step,
                         warren_error *error) {
    step->length = step->taken = step->removed = 0;
    step->has_returned = false;
    return run(rotation, begin_step, step, error);
}

bool queue_rotation_close(struct queue_rotation *rotation, warren_error *error) {
    node_call(rotation->node, end_as_closed, rotation, NULL);
    const bool is_closed =
        future_block(rotation->closed, clock_after_ms(rotation->node->settings.close_timeout_ms))
            ? future_succeeds(rotation->closed, error)
            : error_set(error, WARREN_UNCERTAIN, "the broker has not answered the close yet");
    release(rotation);
    return is_closed;
}
