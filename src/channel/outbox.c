/* One sender's messages on their way to the broker. The I/O thread owns it. */
#include "channel/outbox.h"

#include "core/container.h"
#include "core/error.h"
#include "transport/pack.h"

#include <string.h>

static struct outbox *outbox_of(struct lease *lease) {
    return CONTAINER_OF(lease, struct outbox, lease);
}

static struct connection *connection_of(const struct outbox *outbox) {
    return outbox->lease.pool->connection;
}

static void pump_soon(struct outbox *outbox) {
    loop_defer(connection_of(outbox)->loop, &outbox->pump);
}

static void doubt(warren_error *uncertain, const warren_error *cause) {
    error_set(uncertain, WARREN_UNCERTAIN, "the broker may or may not have the message: %s",
              cause->message);
}

static void complete(struct outbox *outbox, struct send *send, const warren_error *error) {
    if (outbox->last_returned == send)
        outbox->last_returned = NULL;
    struct send_list *list = send->sequence ? &outbox->unconfirmed : &outbox->waiting;
    TAILQ_REMOVE(list, send, link);
    warren_error uncertain;
    if (error && send->was_lost && error->kind != WARREN_UNCERTAIN) {
        doubt(&uncertain, error);
        error = &uncertain;
    }
    send->done(send, error);
}

/* Fails what is in `list` now, but not what the callbacks add to it. */
static void fail_all(struct outbox *outbox, struct send_list *list, const warren_error *cause,
                     bool is_certain) {
    warren_error uncertain;
    doubt(&uncertain, cause);
    size_t count = 0;
    struct send *send = NULL;
    TAILQ_FOREACH(send, list, link)
        count++;
    for (; count && (send = TAILQ_FIRST(list)); count--)
        complete(outbox, send, is_certain || !send->was_published ? cause : &uncertain);
}

static bool is_same_text(const char *a, const char *b) {
    return a == b || strcmp(a, b) == 0;
}

static bool go_together(const struct send *a, const struct send *b) {
    return is_same_text(a->route.key, b->route.key) &&
           is_same_text(a->route.exchange, b->route.exchange) && a->mandatory == b->mandatory &&
           a->message->persistent == b->message->persistent;
}

/* New: `first` and those right behind it that can travel with it, or NULL if it goes alone. */
static warren_message *pack_with_next(const struct outbox *outbox, const struct send *first,
                                      size_t *count) {
    struct packing packing;
    packing.count = packing.size = 0;
    const struct send *send = first;
    while (send && packing.count < outbox->pack_limit && go_together(first, send) &&
           packing_add(&packing, send->message))
        send = TAILQ_NEXT(send, link);
    warren_message *pack = packing.count > 1 ? pack_new(&packing) : NULL;
    *count = pack ? packing.count : 1;
    return pack;
}

/* The parts of a pack share its sequence number. */
static void publish_next(struct outbox *outbox, struct channel *channel) {
    struct send *send = TAILQ_FIRST(&outbox->waiting);
    size_t count = 1;
    warren_message *pack = outbox->pack_limit ? pack_with_next(outbox, send, &count) : NULL;
    warren_error error;
    const bool is_published =
        channel_publish(channel, send->route, pack ? pack : send->message, send->mandatory, &error);
    warren_message_release(pack);
    if (!is_published) {
        complete(outbox, send, &error);
        return;
    }
    outbox->has_used_lease = true;
    for (; count; count--, send = TAILQ_FIRST(&outbox->waiting)) {
        TAILQ_REMOVE(&outbox->waiting, send, link);
        TAILQ_INSERT_TAIL(&outbox->unconfirmed, send, link);
        send->sequence = channel->published;
        send->was_published = true;
    }
}

static void publish_waiting(struct outbox *outbox) {
    struct channel *channel = outbox->lease.channel;
    if (outbox->preparation && outbox->prepared_for != channel->connection->generation &&
        !TAILQ_EMPTY(&outbox->waiting)) {
        outbox->is_preparing = true;
        channel_command(channel, outbox->preparation, NULL);
        return;
    }
    while (!TAILQ_EMPTY(&outbox->waiting) && !connection_is_congested(channel->connection))
        publish_next(outbox, channel);
}

static void pump(struct chore *chore) {
    struct outbox *outbox = CONTAINER_OF(chore, struct outbox, pump);
    struct lease *lease = &outbox->lease;
    if (outbox->is_preparing)
        return;
    /* While others wait for a channel, each holder sends one batch and then takes its turn. */
    const bool must_yield =
        !pool_may_send(lease->pool) || (outbox->has_used_lease && lease_should_yield(lease));
    if (lease->channel && lease->channel->is_open && !must_yield)
        publish_waiting(outbox);
    const bool has_more = !TAILQ_EMPTY(&outbox->waiting);
    if (TAILQ_EMPTY(&outbox->unconfirmed) && (!has_more || (must_yield && lease->channel)))
        lease_release(lease);
    if (has_more)
        lease_request(lease);
}

static void on_granted(struct lease *lease) {
    struct outbox *outbox = outbox_of(lease);
    outbox->has_used_lease = false;
    pump_soon(outbox);
}

static void on_answered(struct lease *lease, const struct answer *answer) {
    struct outbox *outbox = outbox_of(lease);
    outbox->is_preparing = false;
    outbox->prepared_for = connection_of(outbox)->generation;
    pump_soon(outbox);
}

/* Puts the unconfirmed back in front of those that wait, in their order. */
static void send_again(struct outbox *outbox, const warren_error *cause) {
    struct send_list given_up = TAILQ_HEAD_INITIALIZER(given_up);
    struct send *send = NULL;
    while ((send = TAILQ_LAST(&outbox->unconfirmed, send_list))) {
        TAILQ_REMOVE(&outbox->unconfirmed, send, link);
        if (send->is_given_up) {
            TAILQ_INSERT_HEAD(&given_up, send, link);
        } else {
            send->sequence = 0;
            send->was_returned = false;
            send->was_lost = true;
            TAILQ_INSERT_HEAD(&outbox->waiting, send, link);
        }
    }
    outbox->last_returned = NULL;
    TAILQ_CONCAT(&outbox->unconfirmed, &given_up, link);
    fail_all(outbox, &outbox->unconfirmed, cause, false);
}

static void on_ended(struct lease *lease, const warren_error *error, bool is_lost) {
    struct outbox *outbox = outbox_of(lease);
    const struct send *first = TAILQ_FIRST(&outbox->unconfirmed);
    outbox->is_preparing = false;
    outbox->prepared_for = 0;
    pump_soon(outbox);
    if (is_lost)
        send_again(outbox, error);
    else if (first) /* The broker does not say which one it refused, unless there was only one. */
        fail_all(outbox, &outbox->unconfirmed, error,
                 first->sequence == TAILQ_LAST(&outbox->unconfirmed, send_list)->sequence);
    else
        fail_all(outbox, &outbox->waiting, error, false);
}

static void confirm(struct outbox *outbox, struct send *send, bool accepted) {
    if (accepted && !send->was_returned) {
        complete(outbox, send, NULL);
        return;
    }
    warren_error error;
    if (send->was_returned)
        error_set(&error, WARREN_NOT_FOUND, "no queue takes messages for \"%s\"", send->route.key);
    else
        error_set(&error, WARREN_FULL,
                  "the broker refused the message for \"%s\": a queue is full or unavailable",
                  send->route.key);
    complete(outbox, send, &error);
}

static void on_confirmed(struct lease *lease, uint64_t sequence, bool through, bool accepted) {
    struct outbox *outbox = outbox_of(lease);
    struct send *send = TAILQ_FIRST(&outbox->unconfirmed);
    while (send && send->sequence <= sequence) {
        struct send *next = TAILQ_NEXT(send, link);
        if (through || send->sequence == sequence)
            confirm(outbox, send, accepted);
        send = next;
    }
    pump_soon(outbox);
}

static bool same_property(const warren_message *a, const warren_message *b, enum property which) {
    const size_t size = a->property_sizes[which];
    return size == b->property_sizes[which] &&
           (size == 0 || memcmp(a->properties[which], b->properties[which], size) == 0);
}

/* A return carries no sequence number, so it is known by what it holds. */
static bool is_return_of(const struct send *send, struct route route,
                         const warren_message *message) {
    return send->mandatory && !send->was_returned && strcmp(send->route.key, route.key) == 0 &&
           strcmp(send->route.exchange, route.exchange) == 0 &&
           same_property(send->message, message, PROPERTY_CORRELATION_ID) &&
           same_property(send->message, message, PROPERTY_MESSAGE_ID) &&
           send->message->size == message->size &&
           memcmp(send->message->body, message->body, message->size) == 0;
}

/* False if it is none of the sends. */
static bool note_return(struct outbox *outbox, struct route route, const warren_message *message) {
    struct send *send =
        outbox->last_returned ? outbox->last_returned : TAILQ_FIRST(&outbox->unconfirmed);
    while (send && !is_return_of(send, route, message))
        send = TAILQ_NEXT(send, link);
    if (send) {
        send->was_returned = true;
        outbox->last_returned = send;
    }
    return send != NULL;
}

static void on_returned(struct lease *lease, struct route route, warren_message *message) {
    struct outbox *outbox = outbox_of(lease);
    /* A pack may be the sender's own message, and not one that was made here. */
    if (note_return(outbox, route, message) || !outbox->pack_limit || !is_pack(message))
        return;
    const char *fault = NULL;
    const size_t count = pack_count(message, &fault);
    if (count == 0 || count > PACK_PARTS)
        return;
    warren_message *parts[PACK_PARTS];
    if (pack_read(message, PACK_FIRST_PART, count, parts)) {
        for (size_t i = 0; i < count; i++) {
            note_return(outbox, route, parts[i]);
            warren_message_release(parts[i]);
        }
    } else {
        /* Its confirm must not pass for a success, so all that is unconfirmed goes again. */
        warren_error error;
        error_no_memory(&error);
        lease_abandon(lease);
        on_ended(lease, &error, true);
    }
}

static void on_connection(struct connection_observer *observer, enum connection_event event) {
    struct outbox *outbox = CONTAINER_OF(observer, struct outbox, observer);
    if (event == CONNECTION_DRAINED && outbox->lease.channel)
        pump_soon(outbox);
}

void outbox_open(struct outbox *outbox, struct pool *pool) {
    static const struct lease_events events = {
        .granted = on_granted,
        .ended = on_ended,
        .answered = on_answered,
        .confirmed = on_confirmed,
        .returned = on_returned,
    };
    *outbox = (struct outbox){
        .lease = {.pool = pool, .events = &events},
        .observer.notify = on_connection,
        .pump.run = pump,
    };
    TAILQ_INIT(&outbox->waiting);
    TAILQ_INIT(&outbox->unconfirmed);
    connection_observe(pool->connection, &outbox->observer);
}

void outbox_close(struct outbox *outbox) {
    if (TAILQ_EMPTY(&outbox->unconfirmed) && !outbox->is_preparing)
        lease_release(&outbox->lease);
    else
        lease_abandon(&outbox->lease);
    warren_error closed;
    error_set(&closed, WARREN_CLOSED, "the sender was closed first");
    fail_all(outbox, &outbox->unconfirmed, &closed, false);
    fail_all(outbox, &outbox->waiting, &closed, false);
    chore_cancel(&outbox->pump);
    connection_forget(connection_of(outbox), &outbox->observer);
}

void outbox_add(struct outbox *outbox, struct send *send) {
    TAILQ_INSERT_TAIL(&outbox->waiting, send, link);
    pump_soon(outbox);
}

bool outbox_withdraw(struct outbox *outbox, struct send *send) {
    send->is_given_up = true;
    if (send->sequence)
        return false;
    TAILQ_REMOVE(&outbox->waiting, send, link);
    pump_soon(outbox);
    return true;
}

bool outbox_explain_delay(const struct outbox *outbox, const struct send *send,
                          warren_error *error) {
    if (!send->was_published)
        return connection_explain_delay(connection_of(outbox), "the message was not sent", error);
    warren_error cause;
    connection_explain_delay(connection_of(outbox), "the broker may or may not have the message",
                             &cause);
    return error_set(error, WARREN_UNCERTAIN, "%s", cause.message);
}
