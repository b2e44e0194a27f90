/* Publishes a message, and acknowledges a delivery after the confirm. The I/O thread owns it. */
#include "channel/confirmed_publish.h"

#include "channel/broker_error.h"
#include "channel/consumer.h"
#include "channel/copy_route.h"
#include "channel/dead_piece.h"
#include "channel/reply_address.h"
#include "channel/send_queue.h"
#include "core/container.h"
#include "core/error.h"

#include <stdlib.h>

/* At this interval a destination retries what failed, and declares its queue again so that it does
 * not expire. An unused destination is freed. */
enum { REVIEW_MS = 1000 };

/* Each destination has its own send queue, so that a queue that refuses messages delays no other.
 */
struct destination {
    struct consumer *consumer;
    enum confirmed_publish_kind kind;
    struct copy_route route;
    struct send_queue send_queue;
    struct send_list failed; /* And those that are held. */
    bool is_held;
    size_t publishes;
    bool has_logged;
    struct timer review;
    struct send_list unsaved; /* They are confirmed, but perhaps by a queue that is not on disk. */
    struct timer save_timer;
    struct connection_observer observer; /* Only for returns on another connection. */
    LIST_ENTRY(destination) link;
};

struct confirmed_publish {
    struct send send;
    struct destination *destination;
    struct receipt *receipt; /* NULL once it is no longer held. */
    bool has_failed;         /* It is in the destination's `failed`, not in its send queue. */
    enum way way;            /* By which it was last sent. */
    instant saved_at;        /* While it is in the destination's `unsaved`, else 0. */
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
    pending->way = destination->route.way;
    if (!pending->request)
        send->route.exchange = destination->send_queue.more_declarations ? pending->key : "";
    *send = (struct send){send->route, send->message, send->mandatory, send->done,
                          .never_resend = reply_address_is_direct(pending->key)};
    send_queue_add(&pending->destination->send_queue, send);
}

static void try_later(struct confirmed_publish *pending, const warren_error *error) {
    struct destination *destination = pending->destination;
    /* Someone has declared the queue with settings of their own. It is used as it is. */
    const bool is_conflict = error->kind == WARREN_CONFLICT && !pending->send.was_published;
    if (is_conflict || error->kind == WARREN_NOT_FOUND)
        destination->route.declaration.passive = is_conflict;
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

static void give_up(struct confirmed_publish *pending, const warren_error *error) {
    struct consumer *consumer = pending->destination->consumer;
    struct receipt *receipt = pending->receipt;
    receipt->pending = NULL;
    confirmed_publish_free(pending);
    if (!receipt->tag || !consumer->events->copy_refused(receipt, error))
        consumer_settle(consumer, receipt, SETTLE_HAND_BACK);
}

/* Returns false if the error is of another kind. */
static bool continue_after_denial(struct confirmed_publish *pending, const warren_error *error) {
    struct destination *destination = pending->destination;
    const bool is_missing = pending->way == WAY_EXISTING && broker_error_is_missing_queue(error);
    if (!is_missing && !broker_error_is_denial(error))
        return false;
    /* One that was sent by an earlier way may have closed the channel. */
    const bool is_blameless =
        pending->way == WAY_OWN_EXCHANGE && strstr(error->message, "'amq.default'");
    if (pending->way == destination->route.way && !is_blameless)
        copy_route_try_next(&destination->route, &destination->send_queue, &pending->send);
    warren_error denial = *error;
    denial.kind = WARREN_DENIED;
    if (is_missing)
        error_prefix(&denial, "declaring it was denied");
    if (destination->route.way != WAY_NONE) {
        send_again(pending);
    } else if (pending->receipt) {
        /* The rest of a pack is such a copy too. */
        destination->consumer->splits_packs &= pending->receipt->tag != 0;
        give_up(pending, &denial);
    } else {
        try_later(pending, &denial);
    }
    return true;
}

/* Sending it again as it is would never help. Returns false if there is no other way for now. */
static bool replace_large_copy(struct confirmed_publish *pending, const warren_error *error) {
    struct consumer *consumer = pending->destination->consumer;
    const struct size_limit *limit = &consumer->outgoing.pool->connection->size_limit;
    if (!size_limit_refuses(limit, pending->send.message->size))
        return false;
    if (is_dead_letter(pending->send.message)) {
        if (!pending->letter)
            pending->letter = warren_message_ref(pending->send.message);
        pending->piece_size = limit->limit;
        return send_piece(pending, 0);
    }
    if (!pending->receipt)
        return false;
    give_up(pending, error);
    return true;
}

/* Returns true if the copy needs no more attention for now. */
static bool continue_copy(struct confirmed_publish *pending, const warren_error *error) {
    if (!pending->receipt && !is_only_copy(pending))
        return false;
    if (error) {
        if (!continue_after_denial(pending, error) &&
            (error->kind != WARREN_TOO_LARGE || !replace_large_copy(pending, error)))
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
           error->kind == WARREN_CONFLICT || error->kind == WARREN_NOT_FOUND ||
           (error->kind != WARREN_UNCERTAIN && broker_error_is_connection_error(error));
}

static struct connection *connection_of(const struct destination *destination) {
    return destination->send_queue.lease.pool->connection;
}

static void acknowledge_saved(struct timer *timer) {
    struct destination *destination = CONTAINER_OF(timer, struct destination, save_timer);
    for (struct send *send = NULL; (send = TAILQ_FIRST(&destination->unsaved));) {
        struct confirmed_publish *pending = CONTAINER_OF(send, struct confirmed_publish, send);
        if (pending->saved_at > clock_now()) {
            timer_set(consumer_timers(destination->consumer), timer, pending->saved_at);
            return;
        }
        struct receipt *receipt = pending->receipt;
        confirmed_publish_forget(receipt);
        consumer_settle(destination->consumer, receipt, SETTLE_ACK);
    }
}

/* Returns true if the acknowledgement has to wait until a new queue is on disk. If the broker
 * crashes meanwhile, the original comes again. Either connection may have created the queue. */
static bool await_save(struct confirmed_publish *pending) {
    struct destination *destination = pending->destination;
    const struct consumer *consumer = destination->consumer;
    const instant saved_at = clock_later(consumer->channel.connection->new_queues_saved_at,
                                         connection_of(destination)->new_queues_saved_at);
    if (!destination->route.declaration.notes_creation || is_only_copy(pending) ||
        saved_at <= clock_now())
        return false;
    pending->saved_at = saved_at;
    if (TAILQ_EMPTY(&destination->unsaved))
        timer_set(consumer_timers(destination->consumer), &destination->save_timer, saved_at);
    TAILQ_INSERT_TAIL(&destination->unsaved, &pending->send, link);
    return true;
}

static void on_sent(struct send *send, const warren_error *error) {
    struct confirmed_publish *pending = CONTAINER_OF(send, struct confirmed_publish, send);
    struct consumer *consumer = pending->destination->consumer;
    struct receipt *receipt = pending->receipt;
    const bool is_copy = pending->destination->kind == CONFIRMED_PUBLISH_COPY;
    if (is_copy && (continue_copy(pending, error) || (receipt && await_save(pending))))
        return;
    if (error && receipt && pending->destination->kind == CONFIRMED_PUBLISH_RETURN) {
        receipt->pending = NULL;
        confirmed_publish_free(pending);
        unpacker_note_refusal(consumer, receipt, error);
        return;
    }
    const bool was_not_queued =
        error && send->mandatory && (send->was_returned || !is_refusal(error));
    if (error && pending->request && (was_not_queued || is_refusal(error)) &&
        !consumer->is_closed) {
        if (receipt)
            receipt->pending = NULL;
        consumer->events->reply_refused(
            &(struct reply){pending->request, pending->key, send->message, pending->is_replacement,
                            send->route.exchange, send->mandatory, was_not_queued},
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
    if (pending->saved_at)
        TAILQ_REMOVE(&pending->destination->unsaved, &pending->send, link);
    if (pending->has_failed || pending->saved_at ||
        (!is_for_replies(pending->destination->kind) &&
         send_queue_withdraw(&pending->destination->send_queue, &pending->send)))
        confirmed_publish_free(pending);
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
    timer_clear(consumer_timers(destination->consumer), &destination->save_timer);
    copy_route_destroy(&destination->route);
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
    if (destination->route.way == WAY_NONE)
        copy_route_start_again(&destination->route, &destination->send_queue);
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
        if (destination->kind == kind && strcmp(destination->route.declaration.queue,
                                                declaration ? declaration->queue : "") == 0)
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
    *destination = (struct destination){.consumer = consumer,
                                        .kind = kind,
                                        .review.expired = review,
                                        .save_timer.expired = acknowledge_saved};
    TAILQ_INIT(&destination->unsaved);
    TAILQ_INIT(&destination->failed);
    send_queue_open(&destination->send_queue, pool);
    if (is_return && pool->connection != consumer->channel.connection) {
        destination->observer.notify = on_connection;
        connection_observe(pool->connection, &destination->observer);
    }
    destination->send_queue.pack_limit = kind == CONFIRMED_PUBLISH_PACKED_REPLY ? PACK_PARTS : 0;
    destination->send_queue.finds_refused = kind != CONFIRMED_PUBLISH_COPY;
    if (declaration) {
        destination->route.declaration = *declaration;
        json_incref(declaration->arguments);
        destination->send_queue.declaration = &destination->route.declaration;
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
    if (reply_has_exchange(reply))
        pending->send.route.exchange = reply->exchange;
    pending->send.mandatory = reply->is_mandatory;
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
