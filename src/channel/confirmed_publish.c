/* Publishes a message, and acknowledges a delivery after the confirm. The I/O thread owns it. */
#include "channel/confirmed_publish.h"

#include "channel/broker_error.h"
#include "channel/consumer.h"
#include "channel/dead_piece.h"
#include "channel/reply_address.h"
#include "channel/send_queue.h"
#include "core/container.h"

#include <stdlib.h>

/* At this interval a destination retries what failed, and declares its queue again so that it does
 * not expire. An unused destination is freed. */
enum { REVIEW_MS = 1000 };

/* Each destination has its own send queue, so that a queue that refuses messages delays no other.
 */
struct destination {
    struct consumer *consumer;
    enum confirmed_publish_kind kind;
    struct command declaration;   /* Its queue is empty if there is nothing to declare. */
    struct command *via_exchange; /* That, an exchange of the same name and a binding; or NULL. */
    struct send_queue send_queue;
    struct send_list failed; /* And those that are held. */
    bool is_held;
    size_t publishes;
    bool has_logged;
    struct timer review;
    struct connection_observer observer; /* Only for returns on another connection. */
    LIST_ENTRY(destination) link;
};

struct confirmed_publish {
    struct send send;
    struct destination *destination;
    struct receipt *receipt; /* NULL once it is no longer held. */
    bool has_failed;         /* It is in the destination's `failed`, not in its send queue. */
    bool met_conflict;
    bool is_replacement;
    bool has_own_ack;             /* A receipt waited for it at the start. */
    warren_conversation *request; /* That it replies to, or NULL. */
    warren_message *letter;       /* A dead letter that is sent in pieces, or NULL. */
    size_t piece_size;
    size_t piece_offset;
    char key[];
};

static bool is_for_replies(enum confirmed_publish_kind kind) {
    return kind == CONFIRMED_PUBLISH_REPLY || kind == CONFIRMED_PUBLISH_PACKED_REPLY;
}

static void confirmed_publish_free(struct confirmed_publish *pending) {
    pending->destination->publishes--;
    if (pending->request && !pending->has_own_ack)
        pending->destination->consumer->outgoing.replies_without_ack--;
    warren_conversation_release(pending->request);
    warren_message_release(pending->letter);
    warren_message_release(pending->send.message);
    free(pending);
}

static void send_again(struct confirmed_publish *pending) {
    struct send *send = &pending->send;
    pending->has_failed = false;
    const struct destination *destination = pending->destination;
    send->route.exchange = destination->send_queue.more_declarations ? pending->key : "";
    *send = (struct send){send->route, send->message, send->mandatory, send->done,
                          .never_resend = reply_address_is_direct(pending->key)};
    send_queue_add(&pending->destination->send_queue, send);
}

/* A user who may not write to the default exchange can send no reply, and no dead letter about it.
 * So dead letters then try an exchange of their own, in turn with the default one. */
static void change_exchange(struct destination *destination, bool uses_own) {
    enum { COUNT = 3 };
    if (!destination->via_exchange)
        destination->via_exchange = malloc(COUNT * sizeof(struct command));
    struct command *commands = destination->via_exchange;
    if (!commands)
        return;
    commands[0] = destination->declaration;
    commands[1] = (struct command){
        .kind = COMMAND_DECLARE_EXCHANGE, .exchange_type = EXCHANGE_FANOUT, .durable = true};
    memcpy(commands[1].exchange, commands[0].queue, NAME_SIZE);
    commands[2] = commands[1];
    commands[2].kind = COMMAND_BIND;
    memcpy(commands[2].queue, commands[0].queue, NAME_SIZE);
    destination->send_queue.declaration = uses_own ? commands : &destination->declaration;
    destination->send_queue.more_declarations = uses_own ? COUNT - 1 : 0;
    destination->send_queue.declared_for = 0;
}

static void try_later(struct confirmed_publish *pending, const warren_error *error) {
    struct destination *destination = pending->destination;
    /* Someone has declared the queue with settings of their own. It is used as it is. */
    const bool is_conflict = error->kind == WARREN_CONFLICT && !pending->send.was_published;
    if (is_conflict || error->kind == WARREN_NOT_FOUND)
        destination->declaration.passive = is_conflict;
    if (is_conflict && !pending->met_conflict) {
        pending->met_conflict = true;
        send_again(pending);
        return;
    }
    if (!destination->has_logged)
        log_write(destination->consumer->channel.connection->log, WARREN_LOG_WARNING, NULL,
                  "a message stays unacknowledged until \"%s\" takes it: %s", pending->key,
                  error->message);
    destination->has_logged = pending->has_failed = true;
    TAILQ_INSERT_TAIL(&destination->failed, &pending->send, link);
}

/* Whether the message is lost unless this copy arrives, since the original cannot come again. */
static bool is_only_copy(const struct confirmed_publish *pending) {
    return pending->destination->kind == CONFIRMED_PUBLISH_COPY &&
           !consumer_redelivers(pending->destination->consumer);
}

/* Returns false if out of memory. */
static bool send_piece(struct confirmed_publish *pending, size_t offset) {
    warren_message *piece = dead_piece_new(pending->letter, offset, pending->piece_size);
    if (!message_is_sound(piece)) {
        warren_message_release(piece);
        return false;
    }
    warren_message_release(pending->send.message);
    pending->send.message = piece;
    pending->piece_offset = offset;
    send_again(pending);
    return true;
}

/* Sending it again as it is would never help. Returns false if there is no other way for now. */
static bool replace_large_copy(struct confirmed_publish *pending, const warren_error *error) {
    struct consumer *consumer = pending->destination->consumer;
    const struct size_limit *limit = &consumer->outgoing.pool->connection->size_limit;
    struct receipt *receipt = pending->receipt;
    if (!size_limit_refuses(limit, pending->send.message->size))
        return false;
    if (is_dead_letter(pending->send.message)) {
        if (!pending->letter)
            pending->letter = warren_message_ref(pending->send.message);
        pending->piece_size = limit->limit;
        return send_piece(pending, 0);
    }
    if (!receipt)
        return false;
    receipt->pending = NULL;
    confirmed_publish_free(pending);
    if (!receipt->tag || !consumer->events->copy_refused(receipt, error))
        consumer_settle(consumer, receipt, SETTLE_HAND_BACK);
    return true;
}

/* Returns true if the copy needs no more attention for now. */
static bool continue_copy(struct confirmed_publish *pending, const warren_error *error) {
    if (!pending->receipt && !is_only_copy(pending))
        return false;
    if (error) {
        const bool was_default = !pending->send.route.exchange[0];
        if (is_dead_letter(pending->send.message) && pending->destination->declaration.queue[0] &&
            (!was_default || broker_error_is_denial(error)))
            change_exchange(pending->destination, was_default);
        if (error->kind != WARREN_TOO_LARGE || !replace_large_copy(pending, error))
            try_later(pending, error);
        return true;
    }
    const size_t next = pending->piece_offset + pending->piece_size;
    if (!pending->letter || next >= pending->letter->size)
        return false;
    if (!send_piece(pending, next))
        try_later(pending, &(warren_error){.message = "out of memory"});
    return true;
}

/* As opposed to a full queue, a lost connection or a close. */
static bool is_refusal(const warren_error *error) {
    return error->kind == WARREN_TOO_LARGE || error->kind == WARREN_DENIED ||
           error->kind == WARREN_CONFLICT ||
           (error->kind != WARREN_UNCERTAIN && broker_error_is_connection_error(error));
}

static void on_sent(struct send *send, const warren_error *error) {
    struct confirmed_publish *pending = CONTAINER_OF(send, struct confirmed_publish, send);
    struct consumer *consumer = pending->destination->consumer;
    struct receipt *receipt = pending->receipt;
    const bool is_copy = pending->destination->kind == CONFIRMED_PUBLISH_COPY;
    if (is_copy && continue_copy(pending, error))
        return;
    if (error && receipt && pending->destination->kind == CONFIRMED_PUBLISH_RETURN) {
        receipt->pending = NULL;
        confirmed_publish_free(pending);
        unpacker_note_refusal(consumer, receipt, error);
        return;
    }
    if (error && pending->request && is_refusal(error) && !consumer->is_closed) {
        if (receipt)
            receipt->pending = NULL;
        consumer->events->reply_refused(
            &(struct reply){pending->request, pending->key, send->message, pending->is_replacement},
            receipt, error);
        confirmed_publish_free(pending);
        return;
    }
    if (error && receipt)
        publish_then_ack_report_lost_reply(consumer, error);
    confirmed_publish_free(pending);
    if (receipt) {
        receipt->pending = NULL;
        consumer_settle(consumer, receipt, SETTLE_ACK);
    }
}

/* If the delivery will come again, a copy that has not left is not needed. */
void confirmed_publish_forget(struct receipt *receipt) {
    struct confirmed_publish *pending = receipt->pending;
    if (!pending)
        return;
    receipt->pending = NULL;
    pending->receipt = NULL;
    if (is_only_copy(pending))
        return;
    if (pending->has_failed)
        TAILQ_REMOVE(&pending->destination->failed, &pending->send, link);
    if (pending->has_failed ||
        (!is_for_replies(pending->destination->kind) &&
         send_queue_withdraw(&pending->destination->send_queue, &pending->send)))
        confirmed_publish_free(pending);
}

static struct connection *connection_of(const struct destination *destination) {
    return destination->send_queue.lease.pool->connection;
}

static void destination_free(struct destination *destination) {
    LIST_REMOVE(destination, link);
    if (destination->observer.notify)
        connection_forget(connection_of(destination), &destination->observer);
    send_queue_close(&destination->send_queue);
    for (struct send *send = TAILQ_FIRST(&destination->failed), *next = NULL; send; send = next) {
        next = TAILQ_NEXT(send, link);
        log_write(destination->consumer->channel.connection->log, WARREN_LOG_ERROR, NULL,
                  "a listener closed before \"%s\" had confirmed a message for it",
                  send->route.key);
        confirmed_publish_free(CONTAINER_OF(send, struct confirmed_publish, send));
    }
    timer_clear(consumer_timers(destination->consumer), &destination->review);
    json_decref(destination->declaration.arguments);
    free(destination->via_exchange);
    free(destination);
}

static void review_later(struct destination *destination) {
    timer_set(consumer_timers(destination->consumer), &destination->review,
              clock_after_ms(REVIEW_MS));
}

static void send_failed(struct destination *destination) {
    destination->is_held = false;
    for (struct send *send = NULL; (send = TAILQ_FIRST(&destination->failed));) {
        TAILQ_REMOVE(&destination->failed, send, link);
        send_again(CONTAINER_OF(send, struct confirmed_publish, send));
    }
}

static void review(struct timer *timer) {
    struct destination *destination = CONTAINER_OF(timer, struct destination, review);
    if (!destination->publishes) {
        destination_free(destination);
        return;
    }
    send_queue_declare_again(&destination->send_queue);
    send_failed(destination);
    review_later(destination);
}

/* A return must not wait for an alarm to clear, since that may take the consumer's own work. */
static bool is_blocked_elsewhere(const struct consumer *consumer, const struct pool *pool) {
    return pool->connection != consumer->channel.connection && pool->connection->blocked_by[0];
}

static void on_connection(struct connection_observer *observer, enum connection_event event) {
    struct destination *destination = CONTAINER_OF(observer, struct destination, observer);
    const struct pool *pool = destination->send_queue.lease.pool;
    if (is_blocked_elsewhere(destination->consumer, pool) ||
        (pool != destination->consumer->outgoing.pool && connection_is_failing(pool->connection)))
        destination_free(destination);
}

static struct destination *find_destination(const struct consumer *consumer,
                                            enum confirmed_publish_kind kind,
                                            const struct command *declaration) {
    struct destination *destination = NULL;
    LIST_FOREACH(destination, &consumer->outgoing.destinations, link) {
        if (destination->kind == kind &&
            strcmp(destination->declaration.queue, declaration ? declaration->queue : "") == 0)
            return destination;
    }
    return NULL;
}

static struct destination *destination_for(struct consumer *consumer,
                                           enum confirmed_publish_kind kind,
                                           const struct command *declaration) {
    struct destination *destination = find_destination(consumer, kind, declaration);
    if (destination)
        return destination;
    const bool is_return = kind == CONFIRMED_PUBLISH_RETURN;
    struct pool *pool =
        is_return ? consumer->events->pool_for_returns(consumer) : consumer->outgoing.pool;
    if (is_return && is_blocked_elsewhere(consumer, pool))
        return NULL;
    destination = malloc(sizeof *destination);
    if (!destination)
        return NULL;
    *destination =
        (struct destination){.consumer = consumer, .kind = kind, .review.expired = review};
    TAILQ_INIT(&destination->failed);
    send_queue_open(&destination->send_queue, pool);
    if (is_return && pool->connection != consumer->channel.connection) {
        destination->observer.notify = on_connection;
        connection_observe(pool->connection, &destination->observer);
    }
    destination->send_queue.pack_limit = kind == CONFIRMED_PUBLISH_PACKED_REPLY ? PACK_PARTS : 0;
    destination->send_queue.finds_refused = kind != CONFIRMED_PUBLISH_COPY;
    if (declaration) {
        destination->declaration = *declaration;
        json_incref(declaration->arguments);
        destination->send_queue.declaration = &destination->declaration;
    }
    LIST_INSERT_HEAD(&consumer->outgoing.destinations, destination, link);
    review_later(destination);
    return destination;
}

static struct confirmed_publish *start(struct consumer *consumer, enum confirmed_publish_kind kind,
                                       const struct command *declaration, struct receipt *receipt,
                                       const char *key, warren_message *message) {
    struct destination *destination = destination_for(consumer, kind, declaration);
    const size_t key_size = strlen(key) + 1;
    struct confirmed_publish *pending = destination ? malloc(sizeof *pending + key_size) : NULL;
    if (!pending)
        return NULL;
    *pending = (struct confirmed_publish){
        .send = {{"", pending->key}, warren_message_ref(message), !is_for_replies(kind), on_sent},
        .destination = destination,
        .receipt = receipt->is_held ? receipt : NULL,
        .has_own_ack = receipt->is_held,
    };
    memcpy(pending->key, key, key_size);
    if (receipt->is_held)
        receipt->pending = pending;
    destination->publishes++;
    pending->has_failed = destination->is_held;
    if (destination->is_held)
        TAILQ_INSERT_TAIL(&destination->failed, &pending->send, link);
    else
        send_again(pending);
    return pending;
}

bool confirmed_publish_run(struct consumer *consumer, enum confirmed_publish_kind kind,
                           const struct command *declaration, struct receipt *receipt,
                           const char *key, warren_message *message) {
    return start(consumer, kind, declaration, receipt, key, message) != NULL;
}

bool confirmed_publish_reply(struct consumer *consumer, struct receipt *receipt,
                             const struct reply *reply) {
    const enum confirmed_publish_kind kind =
        receipt->is_packed ? CONFIRMED_PUBLISH_PACKED_REPLY : CONFIRMED_PUBLISH_REPLY;
    struct confirmed_publish *pending =
        start(consumer, kind, NULL, receipt, reply->address, reply->message);
    if (!pending)
        return false;
    pending->is_replacement = reply->is_replacement;
    pending->request = warren_conversation_ref(reply->request);
    consumer->outgoing.replies_without_ack += !pending->has_own_ack;
    return true;
}

void confirmed_publish_hold(struct consumer *consumer, const struct command *declaration) {
    struct destination *destination =
        destination_for(consumer, CONFIRMED_PUBLISH_COPY, declaration);
    if (!destination)
        return;
    destination->is_held = true;
    review_later(destination);
}

void confirmed_publish_resume(struct consumer *consumer, const struct command *declaration) {
    struct destination *destination =
        find_destination(consumer, CONFIRMED_PUBLISH_COPY, declaration);
    if (destination && destination->is_held)
        send_failed(destination);
}

void confirmed_publishes_close(struct consumer *consumer) {
    for (struct destination *destination = LIST_FIRST(&consumer->outgoing.destinations),
                            *next = NULL;
         destination; destination = next) {
        next = LIST_NEXT(destination, link);
        destination_free(destination);
    }
}
