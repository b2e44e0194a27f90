/* A published message from its acceptance to its outcome, and flushes. The sending thread builds a
 * publication, and then the I/O thread owns it. */
#include "endpoints/pubsub/publication.h"

#include "core/block_cache.h"
#include "core/container.h"
#include "core/error.h"
#include "core/headers.h"
#include "endpoints/send/completion.h"

#include <string.h>

/* A publication with no message is a flush, which completes when it is the oldest one pending.
 * It needs no reference to the publisher, which stays open until every publication has ended. */
struct publication {
    bool is_pending; /* It is in the publisher's pending confirms. */
    uint16_t block_size;
    warren_publisher *publisher;
    struct work work;
    struct send send;
    int64_t *sequence; /* In the message's headers, for the I/O thread to fill in, or NULL. */
    instant deadline;
    struct measure measure;
    TAILQ_ENTRY(publication) link;
    /* Either may be NULL. They are separate because cancelling the future must not change what the
     * callback is told. */
    struct completion *for_future;
    struct completion *for_callback; /* It is just ahead of the publication, in the same block. */
    char key[];
};

static void destroy_future(warren_future *future) {
    struct completion *completion = CONTAINER_OF(future, struct completion, future);
    completion_destroy(completion);
    free(completion);
}

static void destroy_with_callback(warren_future *future) {
    struct completion *completion = CONTAINER_OF(future, struct completion, future);
    const struct publication *publication = (struct publication *)(completion + 1);
    completion_destroy(completion);
    block_free(completion, publication->block_size);
}

/* The message goes now, even if the block stays until the callback has run. */
static void release(struct publication *publication) {
    warren_message_release(publication->send.message);
    if (publication->for_future)
        warren_future_release(&publication->for_future->future);
    if (publication->for_callback)
        warren_future_release(&publication->for_callback->future);
    else
        block_free(publication, publication->block_size);
}

static bool has_completion(const struct publication *publication) {
    return publication->for_future || publication->for_callback;
}

/* ---- On the I/O thread ---- */

static struct timer_heap *timers_of(const warren_publisher *publisher) {
    return &publisher->sender.node->loop.timers;
}

/* Messages often fail together, so only the first is logged. */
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

/* The sending threads contend for these counts, so they are updated once for many confirms. */
static void return_credit(struct deferred_call *deferred) {
    warren_publisher *publisher = CONTAINER_OF(deferred, warren_publisher, pending.return_credit);
    const struct released_credit credit = publisher->pending.credit;
    publisher->pending.credit = (struct released_credit){0};
    deferred_cancel(deferred);
    publish_window_release(&publisher->window, credit.messages, credit.bytes);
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
    publication->is_pending = false;
    TAILQ_REMOVE(&publisher->pending.publications, publication, link);
    /* A program that learns of the outcome may count on the room being free. */
    if (has_completion(publication))
        return_credit(&publisher->pending.return_credit);
    else if (error)
        note_failure(publisher, error);
    if (publication->for_future)
        completion_finish(publication->for_future, warren_message_ref(failed), error);
    if (publication->for_callback)
        completion_finish(publication->for_callback, warren_message_ref(failed), error);
    publisher->pending.credit.operations++;
    return_credit_soon(publisher);
}

static void finish_flushes(warren_publisher *publisher) {
    struct pending_confirms *pending = &publisher->pending;
    struct publication *flush = NULL;
    while ((flush = TAILQ_FIRST(&pending->publications)) && !flush->send.message) {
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

/* A message that timed out at the broker keeps its room in the window until here. */
static void on_sent(struct send *send, const warren_error *error) {
    struct publication *publication = CONTAINER_OF(send, struct publication, send);
    warren_publisher *publisher = publication->publisher;
    publisher->pending.credit.messages++;
    publisher->pending.credit.bytes += send->message->size;
    return_credit_soon(publisher);
    if (publication->is_pending)
        report(publication, error);
    release(publication);
    finish_flushes(publisher);
}

/* A publisher's messages all have the same timeout, so the oldest is due first. */
static void on_timer(struct timer *timer) {
    warren_publisher *publisher = CONTAINER_OF(timer, warren_publisher, pending.timer);
    const instant now = clock_now();
    struct publication *oldest = NULL;
    while ((oldest = TAILQ_FIRST(&publisher->pending.publications)) && oldest->deadline <= now) {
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
    publication->is_pending = true;
    TAILQ_INSERT_TAIL(&publisher->pending.publications, publication, link);
    if (!publication->send.message) {
        finish_flushes(publisher);
    } else if (publisher->sender.is_closed) {
        warren_error closed;
        error_set(&closed, WARREN_CLOSED, "the publisher was closed first");
        const bool is_unreported = !has_completion(publication);
        on_sent(&publication->send, &closed);
        if (is_unreported) /* The close has already logged its count, without this one. */
            log_unreported(publisher);
    } else {
        measure_begin(&publication->measure, publisher->sender.meter);
        publication->deadline = clock_add_ms(publication->measure.began, publisher->timeout_ms);
        if (!timer_is_set(&publisher->pending.timer))
            timer_set(timers_of(publisher), &publisher->pending.timer, publication->deadline);
        if (publication->sequence)
            *publication->sequence = ++publisher->pending.last_sequence;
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
    TAILQ_INIT(&publisher->pending.publications);
}

void pending_confirms_destroy(warren_publisher *publisher) {
    error_free(publisher->pending.failure);
}

/* `done` may be NULL. */
static struct publication *publication_new(warren_publisher *publisher, const char *key,
                                           warren_result_callback *done, warren_error *error) {
    static const struct future_type with_callback = {.destroy = destroy_with_callback};
    const size_t key_size = key ? strlen(key) + 1 : 0;
    const size_t size =
        (done ? sizeof(struct completion) : 0) + sizeof(struct publication) + key_size;
    void *block = block_allocate(size);
    if (!block) {
        error_no_memory(error);
        return NULL;
    }
    struct completion *completion = done ? block : NULL;
    struct publication *publication = done ? (void *)(completion + 1) : block;
    *publication = (struct publication){
        .block_size = (uint16_t)size,
        .publisher = publisher,
        .work.run = start,
        .send = {.mandatory = publisher->is_mandatory, .done = on_sent},
        .for_callback = completion,
    };
    publication->send.route = (struct route){
        publisher->declaration.exchange,
        key ? memcpy(publication->key, key, key_size) : publisher->default_key,
    };
    if (done) {
        completion_init(completion, &publisher->sender, &with_callback);
        completion->callback = done;
    }
    return publication;
}

static bool add_future(struct publication *publication, warren_error *error) {
    static const struct future_type type = {.on_continuation = completion_on_continuation,
                                            .destroy = destroy_future};
    struct completion *completion = allocate(sizeof *completion, error);
    if (!completion)
        return false;
    completion_init(completion, &publication->publisher->sender, &type);
    completion->failed_size = publication->send.message ? publication->send.message->size : 0;
    publication->for_future = completion;
    return true;
}

/* The I/O thread assigns the number, because only there is the order final and a refusal no longer
 * possible. It writes into a private copy, since an interceptor may have kept the message. */
static bool add_sequence_header(struct publication *publication, warren_error *error) {
    warren_message *message = message_clone(publication->send.message);
    warren_message_release(publication->send.message);
    publication->send.message = message;
    warren_message_set_header(message, HEADER_SOURCE, publication->publisher->source);
    warren_message_set_header_integer(message, HEADER_SEQUENCE, 0);
    if (!message_check(message, SIZE_MAX, error))
        return false;
    publication->sequence =
        &((struct field *)field_find(message->headers, HEADER_SEQUENCE))->integer;
    message_seal(message);
    return true;
}

static bool submit(struct publication *publication, unsigned timeout_ms, warren_error *error) {
    warren_publisher *publisher = publication->publisher;
    struct sender *sender = &publisher->sender;
    const size_t size = publication->send.message->size;
    if (!publish_window_reserve(&publisher->window, size,
                                has_completion(publication) ? sender : NULL, timeout_ms, error))
        return false;
    if (sender_submit(sender, &publication->work, publication->for_callback != NULL, error))
        return true;
    publish_window_release(&publisher->window, 1, size);
    return false;
}

/* Returns a new reference, or NULL. Take it before the I/O thread can free the publication. */
static warren_future *future_of(const struct publication *publication) {
    return publication->for_future ? warren_future_ref(&publication->for_future->future) : NULL;
}

bool publication_start(warren_publisher *publisher, const char *key, warren_message *message,
                       const warren_publish_options *options, warren_future **future,
                       warren_error *error) {
    struct publication *publication = publication_new(publisher, key, options->done, error);
    if (!publication) {
        warren_message_release(message);
        return false;
    }
    publication->send.message = message;
    if (options->done) {
        publication->for_callback->state = options->state;
        publication->for_callback->failed_size = message->size;
        publication->for_callback->conversation = warren_conversation_ref(
            options->conversation ? options->conversation : warren_conversation_current());
    }
    const bool is_ready = (!future || add_future(publication, error)) &&
                          (!publisher->is_ordered || add_sequence_header(publication, error));
    warren_future *outcome = future_of(publication);
    if (is_ready && submit(publication, options->never_wait ? 0 : publisher->timeout_ms, error)) {
        if (future)
            *future = outcome;
        return true;
    }
    release(publication);
    warren_future_release(outcome);
    return false;
}

bool warren_publisher_flush(warren_publisher *publisher, warren_error *error) {
    struct publication *flush = handle_given(publisher, "publisher", error)
                                    ? publication_new(publisher, NULL, NULL, error)
                                    : NULL;
    if (!flush)
        return false;
    warren_future *done = add_future(flush, error) ? future_of(flush) : NULL;
    const bool is_submitted = done && sender_submit(&publisher->sender, &flush->work, false, error);
    if (!is_submitted)
        release(flush);
    /* This wait ends, because every publication ahead of the flush has a deadline. */
    const bool is_flushed = is_submitted && future_succeeds(done, error);
    warren_future_release(done);
    return is_flushed;
}
