/* A published message from the buffer to its outcome, and flushes. Threads: publication.h. */
#include "endpoints/pubsub/publication.h"

#include "core/block_cache.h"
#include "core/container.h"
#include "core/error.h"
#include "core/headers.h"

#include <string.h>

/* With no message it is a flush, which is done when it is the oldest in the pending confirms.
 * The publisher outlasts its pending confirms, so only one with a callback needs a reference to it.
 */
struct publication {
    struct refcount refs; /* The I/O thread's, and the callback's. */
    bool is_open;         /* In the pending confirms. */
    uint16_t size;        /* Of its block. */
    warren_publisher *publisher;
    struct work work; /* To the I/O thread, and later to the callback. */
    struct send send;
    int64_t *number; /* In the message's headers, for the I/O thread to fill in; or NULL. */
    instant deadline;
    struct measure measure;
    TAILQ_ENTRY(publication) link;
    warren_future *future;
    warren_result_callback *callback;
    void *state;
    warren_conversation *conversation; /* The one that the callback runs in. */
    const warren_error *error;         /* For the callback. */
    char key[];
};

static void release(struct publication *publication) {
    if (!refcount_drop(&publication->refs))
        return;
    warren_message_release(publication->send.message);
    warren_future_release(publication->future);
    warren_conversation_release(publication->conversation);
    error_free(publication->error);
    if (publication->callback)
        sender_release(&publication->publisher->sender);
    block_free(publication, publication->size);
}

static void run_callback(struct work *work) {
    struct publication *publication = CONTAINER_OF(work, struct publication, work);
    warren_conversation *outer = conversation_swap(publication->conversation);
    publication->callback(publication->error ? publication->send.message : NULL, publication->error,
                          publication->state);
    conversation_swap(outer);
    wait_group_leave(&publication->publisher->sender.callbacks);
    release(publication);
}

/* ---- On the I/O thread ---- */

static struct timer_heap *timers_of(const warren_publisher *publisher) {
    return &publisher->sender.node->loop.timers;
}

/* Many fail together, so the log hears only of the first. */
static void note_failure(warren_publisher *publisher, const warren_error *error) {
    if (publisher->pending.failures++ > 0)
        return;
    publisher->pending.failure = error_clone(error);
    log_write(&publisher->sender.node->log, WARREN_LOG_WARNING, NULL, "publishing failed: %s",
              error->message);
}

static void log_unreported(const warren_publisher *publisher) {
    const struct pending_confirms *pending = &publisher->pending;
    if (pending->failures)
        log_write(&publisher->sender.node->log, WARREN_LOG_WARNING, NULL,
                  "a publisher closed with %zu failed %s that no flush had reported; the first: %s",
                  pending->failures, pending->failures == 1 ? "message" : "messages",
                  pending->failure->message);
}

/* The senders' threads change the same counts, so it pays to change them once for many. */
static void return_credit(struct deferred_call *deferred) {
    warren_publisher *publisher = CONTAINER_OF(deferred, warren_publisher, pending.return_credit);
    const struct released_credit credit = publisher->pending.credit;
    publisher->pending.credit = (struct released_credit){0};
    deferred_cancel(deferred);
    publish_window_give_back(&publisher->window, credit.messages, credit.bytes);
    sender_ref(&publisher->sender);
    wait_group_leave_many(&publisher->sender.operations, credit.operations);
    sender_release(&publisher->sender);
}

static void return_credit_soon(warren_publisher *publisher) {
    loop_defer(&publisher->sender.node->loop, &publisher->pending.return_credit);
}

static void report(struct publication *publication, const warren_error *error) {
    warren_publisher *publisher = publication->publisher;
    warren_message *failed = error ? publication->send.message : NULL;
    measure_end(&publication->measure, publisher->sender.meter, NULL, 1, error != NULL);
    publication->is_open = false;
    TAILQ_REMOVE(&publisher->pending.open, publication, link);
    /* Whoever hears of it may count on the room. */
    if (publication->future || publication->callback)
        return_credit(&publisher->pending.return_credit);
    if (publication->future)
        future_complete(publication->future, warren_message_ref(failed), error);
    if (publication->callback) {
        publication->error = error ? error_clone(error) : NULL;
        publication->work.run = run_callback;
        refcount_add(&publication->refs);
        if (!process_post(publisher->sender.process, &publication->work))
            release(publication);
    }
    if (error && !publication->future && !publication->callback)
        note_failure(publisher, error);
    publisher->pending.credit.operations++;
    return_credit_soon(publisher);
}

static void finish_flushes(warren_publisher *publisher) {
    struct pending_confirms *pending = &publisher->pending;
    struct publication *flush = NULL;
    while ((flush = TAILQ_FIRST(&pending->open)) && !flush->send.message) {
        warren_error error;
        if (pending->failure)
            error_copy(&error, pending->failure);
        if (pending->failures > 1)
            error_prefix(&error, "%zu messages failed; the first", pending->failures);
        report(flush, pending->failure ? &error : NULL);
        error_free(pending->failure);
        pending->failure = NULL;
        pending->failures = 0;
        release(flush);
    }
}

/* One that timed out at the broker keeps its place in the buffer until here. */
static void on_sent(struct send *send, const warren_error *error) {
    struct publication *publication = CONTAINER_OF(send, struct publication, send);
    publication->publisher->pending.credit.messages++;
    publication->publisher->pending.credit.bytes += send->message->size;
    return_credit_soon(publication->publisher);
    if (publication->is_open)
        report(publication, error);
    finish_flushes(publication->publisher);
    release(publication);
}

/* A publisher's messages all have the same timeout, so the oldest is due first. */
static void on_timer(struct timer *timer) {
    warren_publisher *publisher = CONTAINER_OF(timer, warren_publisher, pending.timer);
    const instant now = clock_now();
    struct publication *oldest = NULL;
    while ((oldest = TAILQ_FIRST(&publisher->pending.open)) && oldest->deadline <= now) {
        warren_error error;
        send_queue_explain_delay(&publisher->sender.send_queue, &oldest->send, &error);
        if (send_queue_withdraw(&publisher->sender.send_queue, &oldest->send)) {
            on_sent(&oldest->send, &error);
        } else {
            report(oldest, &error);
            finish_flushes(publisher);
        }
    }
    if (oldest)
        timer_set(timers_of(publisher), timer, oldest->deadline);
}

static void start(struct work *work) {
    struct publication *publication = CONTAINER_OF(work, struct publication, work);
    warren_publisher *publisher = publication->publisher;
    publication->is_open = true;
    TAILQ_INSERT_TAIL(&publisher->pending.open, publication, link);
    if (!publication->send.message) {
        finish_flushes(publisher);
    } else if (publisher->sender.is_closed) {
        warren_error closed;
        error_set(&closed, WARREN_CLOSED, "the publisher was closed first");
        const bool is_unheard = !publication->future && !publication->callback;
        on_sent(&publication->send, &closed);
        if (is_unheard) /* It crossed the close, whose count it has just outdated. */
            log_unreported(publisher);
    } else {
        measure_begin(&publication->measure, publisher->sender.meter);
        publication->deadline = clock_add_ms(publication->measure.began, publisher->timeout_ms);
        if (!timer_is_set(&publisher->pending.timer))
            timer_set(timers_of(publisher), &publisher->pending.timer, publication->deadline);
        if (publication->number)
            *publication->number = ++publisher->pending.numbered;
        send_queue_add(&publisher->sender.send_queue, &publication->send);
    }
}

void pending_confirms_close(struct sender *sender) {
    warren_publisher *publisher = CONTAINER_OF(sender, warren_publisher, sender);
    timer_clear(timers_of(publisher), &publisher->pending.timer);
    return_credit(&publisher->pending.return_credit);
    log_unreported(publisher);
}

/* ---- On the sender's thread ---- */

void pending_confirms_init(warren_publisher *publisher) {
    publisher->pending =
        (struct pending_confirms){.timer.expired = on_timer, .return_credit.run = return_credit};
    TAILQ_INIT(&publisher->pending.open);
}

void pending_confirms_destroy(warren_publisher *publisher) {
    error_free(publisher->pending.failure);
}

static struct publication *publication_new(warren_publisher *publisher, const char *key,
                                           warren_future *future, warren_error *error) {
    const size_t key_size = key ? strlen(key) + 1 : 0;
    struct publication *publication = block_allocate(sizeof *publication + key_size);
    if (!publication) {
        error_no_memory(error);
        return NULL;
    }
    *publication = (struct publication){
        .refs = {1},
        .size = (uint16_t)(sizeof *publication + key_size),
        .publisher = publisher,
        .work.run = start,
        .send = {.mandatory = publisher->is_mandatory, .done = on_sent},
        .future = warren_future_ref(future),
    };
    publication->send.route = (struct route){
        publisher->declaration.exchange,
        key ? memcpy(publication->key, key, key_size) : publisher->default_key,
    };
    return publication;
}

/* The number is given out on the I/O thread, where the order of sending is settled and nothing can
 * be refused any more. Until then nobody else sees the copy that has room for it. */
static bool make_room_for_number(struct publication *publication, warren_error *error) {
    warren_message *message = message_clone(publication->send.message);
    warren_message_release(publication->send.message);
    publication->send.message = message;
    warren_message_set_header(message, HEADER_SOURCE, publication->publisher->source);
    warren_message_set_header_integer(message, HEADER_SEQUENCE, 0);
    if (!message_check(message, SIZE_MAX, error))
        return false;
    publication->number = &((struct field *)field_find(message->headers, HEADER_SEQUENCE))->integer;
    message_seal(message);
    return true;
}

static bool submit(struct publication *publication, unsigned timeout_ms, warren_error *error) {
    warren_publisher *publisher = publication->publisher;
    const size_t size = publication->send.message->size;
    if (!publish_window_take(&publisher->window, size, timeout_ms, error))
        return false;
    if (sender_submit(&publisher->sender, &publication->work, publication->callback != NULL, error))
        return true;
    publish_window_give_back(&publisher->window, 1, size);
    return false;
}

bool publication_start(warren_publisher *publisher, const char *key, warren_message *message,
                       const warren_publish_options *options, warren_future **future,
                       warren_error *error) {
    warren_future *outcome = future ? warren_future_new(error) : NULL;
    struct publication *publication =
        outcome || !future ? publication_new(publisher, key, outcome, error) : NULL;
    if (!publication) {
        warren_future_release(outcome);
        warren_message_release(message);
        return false;
    }
    publication->send.message = message;
    if (options->done) {
        sender_ref(&publisher->sender);
        publication->callback = options->done;
        publication->state = options->state;
        publication->conversation = warren_conversation_ref(
            options->conversation ? options->conversation : warren_conversation_current());
    }
    if ((!publisher->is_ordered || make_room_for_number(publication, error)) &&
        submit(publication, options->never_wait ? 0 : publisher->timeout_ms, error)) {
        if (future)
            *future = outcome;
        return true;
    }
    release(publication);
    warren_future_release(outcome);
    return false;
}

bool warren_publisher_flush(warren_publisher *publisher, warren_error *error) {
    warren_future *done =
        handle_given(publisher, "publisher", error) ? warren_future_new(error) : NULL;
    struct publication *flush = done ? publication_new(publisher, NULL, done, error) : NULL;
    const bool is_submitted =
        flush && sender_submit(&publisher->sender, &flush->work, false, error);
    if (flush && !is_submitted)
        release(flush);
    /* All that is ahead of it has a deadline. */
    const bool is_flushed = is_submitted && future_succeeds(done, error);
    warren_future_release(done);
    return is_flushed;
}
