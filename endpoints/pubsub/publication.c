/* Builds a publication or a flush on the sender's thread, and submits it to pending_confirms.c. */
#include "endpoints/pubsub/publication.h"

#include "core/block_cache.h"
#include "core/compression.h"
#include "core/container.h"
#include "core/error.h"
#include "core/headers.h"
#include "endpoints/pubsub/pending_confirms.h"
#include "endpoints/send/completion.h"
#include "endpoints/send/outgoing.h"

#include <string.h>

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
void publication_release(struct publication *publication) {
    warren_message_release(publication->send.message);
    free(publication->delayed);
    publication->delayed = NULL;
    if (publication->for_future)
        warren_future_release(&publication->for_future->future);
    if (publication->for_callback)
        warren_future_release(&publication->for_callback->future);
    else
        block_free(publication, publication->block_size);
}

/* On the reader's thread, so that a burst of failures holds up nothing and stays small. */
static void inflate_failed(warren_future *future) {
    if (future->result && future->result->has_failed)
        message_restore_plain(future->result);
}

static bool was_compressed(const warren_message *message) {
    return message && (message->present & HAS_DROPPED_PLAIN);
}

/* `message` and `done` may be NULL. */
static struct publication *publication_new(warren_publisher *publisher, const char *key,
                                           warren_message *message, warren_result_callback *done,
                                           warren_error *error) {
    static const struct future_type with_callback = {.destroy = destroy_with_callback};
    static const struct future_type inflating = {.refine = inflate_failed,
                                                 .destroy = destroy_with_callback};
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
        .work.run = pending_confirms_add,
        .send = {.message = message,
                 .mandatory = publisher->is_mandatory,
                 .done = publication_on_sent},
        .for_callback = completion,
    };
    publication->send.route = (struct route){
        publisher->declaration.exchange,
        key ? memcpy(publication->key, key, key_size) : publisher->default_key,
    };
    if (done) {
        completion_init(completion, &publisher->sender,
                        was_compressed(message) ? &inflating : &with_callback);
        completion->callback = done;
    }
    return publication;
}

static bool add_future(struct publication *publication, warren_error *error) {
    static const struct future_type type = {.on_continuation = completion_on_continuation,
                                            .destroy = destroy_future};
    static const struct future_type inflating = {.refine = inflate_failed,
                                                 .on_continuation = completion_on_continuation,
                                                 .destroy = destroy_future};
    struct completion *completion = allocate(sizeof *completion, error);
    if (!completion)
        return false;
    completion_init(completion, &publication->publisher->sender,
                    was_compressed(publication->send.message) ? &inflating : &type);
    completion->failed_size = publication->send.message ? publication->send.message->size : 0;
    publication->for_future = completion;
    return true;
}

/* The I/O thread assigns the number, because only there is the order final and a refusal no longer
 * possible. It writes into a private copy, since an interceptor may have kept the message. */
static bool add_sequence_header(struct publication *publication, warren_error *error) {
    const warren_message *given = publication->send.message;
    if (given->is_exact &&
        (field_find(given->headers, HEADER_SOURCE) || field_find(given->headers, HEADER_SEQUENCE)))
        return error_set(error, WARREN_INVALID,
                         "an ordered publisher would overwrite the copy's headers seq and source: "
                         "remove them, or use a publisher that is not ordered");
    outgoing_warn_of_header(publication->publisher->sender.process, given, HEADER_SOURCE);
    outgoing_warn_of_header(publication->publisher->sender.process, given, HEADER_SEQUENCE);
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

struct delay_destination publication_destination(const warren_publisher *publisher,
                                                 const char *key) {
    const struct command *declaration = &publisher->declaration;
    return (struct delay_destination){
        .route = {declaration->exchange, key},
        .is_temporary = declaration->kind == COMMAND_DECLARE_QUEUE &&
                        (declaration->exclusive || declaration->auto_delete),
    };
}

static bool add_delay(struct publication *publication, struct due_time due, warren_error *error) {
    const warren_publisher *publisher = publication->publisher;
    const struct send *send = &publication->send;
    if (!delay_check_headers(publisher->sender.node->settings.space, send->message, send->route.key,
                             error))
        return false;
    publication->delayed = allocate(sizeof *publication->delayed, error);
    if (!publication->delayed)
        return false;
    *publication->delayed = (struct delayed_send){
        .message = send->message,
        .destination = publication_destination(publisher, send->route.key),
        .due = due,
        .done = publication_on_delayed_sent,
        .owner = publication,
    };
    return true;
}

static bool submit(struct publication *publication, unsigned timeout_ms, warren_error *error) {
    warren_publisher *publisher = publication->publisher;
    struct sender *sender = &publisher->sender;
    const size_t size = publication->send.message->size;
    if (!publish_window_reserve(&publisher->window, size,
                                publication_has_completion(publication) ? sender : NULL, timeout_ms,
                                error))
        return false;
    if (sender_submit(sender, &publication->work,
                      publication->for_callback ? READ_BY_CALLBACK : READ_LATER, error))
        return true;
    publish_window_release(&publisher->window, 1, size);
    return false;
}

/* Returns a new reference, or NULL. Take it before the I/O thread can free the publication. */
static warren_future *future_of(const struct publication *publication) {
    return publication->for_future ? warren_future_ref(&publication->for_future->future) : NULL;
}

bool publication_start(warren_publisher *publisher, const char *key, warren_message *message,
                       const warren_publish_options *options, const struct due_time *due,
                       warren_future **future, warren_error *error) {
    struct publication *publication =
        publication_new(publisher, key, message, options->done, error);
    if (!publication) {
        warren_message_release(message);
        return false;
    }
    if (options->done) {
        publication->for_callback->state = options->state;
        publication->for_callback->failed_size = message->size;
        publication->for_callback->conversation = warren_conversation_ref(
            options->conversation ? options->conversation : warren_conversation_current());
    }
    const bool is_ready = (!future || add_future(publication, error)) &&
                          (!due || add_delay(publication, *due, error)) &&
                          (!publisher->is_ordered || add_sequence_header(publication, error));
    warren_future *outcome = future_of(publication);
    if (is_ready && submit(publication, options->never_wait ? 0 : publisher->timeout_ms, error)) {
        if (future)
            *future = outcome;
        return true;
    }
    publication_release(publication);
    warren_future_release(outcome);
    return false;
}

bool warren_publisher_flush(warren_publisher *publisher, warren_error *error) {
    struct publication *flush = handle_given(publisher, "publisher", error)
                                    ? publication_new(publisher, NULL, NULL, NULL, error)
                                    : NULL;
    if (!flush)
        return false;
    warren_future *done = add_future(flush, error) ? future_of(flush) : NULL;
    const bool is_submitted =
        done && sender_submit(&publisher->sender, &flush->work, READ_BY_CALLER, error);
    if (!is_submitted)
        publication_release(flush);
    /* This wait ends, because every publication ahead of the flush has a deadline. */
    const bool is_flushed = is_submitted && future_succeeds(done, error);
    warren_future_release(done);
    return is_flushed;
}
