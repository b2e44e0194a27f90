/* One sender's messages on their way to the broker. The I/O thread owns it. */
#include "channel/send_queue.h"

#include "channel/broker_error.h"
#include "core/container.h"
#include "core/error.h"
#include "transport/pack.h"

#include <string.h>

static struct send_queue *send_queue_of(struct lease *lease) {
    return CONTAINER_OF(lease, struct send_queue, lease);
}

static struct connection *connection_of(const struct send_queue *send_queue) {
    return send_queue->lease.pool->connection;
}

static struct timer_heap *timers_of(const struct send_queue *send_queue) {
    return &connection_of(send_queue)->loop->timers;
}

static void advance_soon(struct send_queue *send_queue) {
    loop_defer(connection_of(send_queue)->loop, &send_queue->advance);
}

static void report_uncertain(warren_error *uncertain, const warren_error *cause) {
    error_set(uncertain, WARREN_UNCERTAIN, "the broker may or may not have the message: %s",
              cause->message);
}

static void complete(struct send_queue *send_queue, struct send *send, const warren_error *error) {
    if (send_queue->last_returned == send)
        send_queue->last_returned = NULL;
    struct send_list *list = send->sequence ? &send_queue->unconfirmed : &send_queue->waiting;
    TAILQ_REMOVE(list, send, link);
    warren_error uncertain;
    if (error && send->was_lost && error->kind != WARREN_UNCERTAIN) {
        report_uncertain(&uncertain, error);
        error = &uncertain;
    }
    send->done(send, error);
}

/* Fails what is in `list` now, but not what the callbacks add to it. */
static void fail_all(struct send_queue *send_queue, struct send_list *list,
                     const warren_error *cause, bool is_certain) {
    warren_error uncertain;
    report_uncertain(&uncertain, cause);
    size_t count = 0;
    struct send *send = NULL;
    TAILQ_FOREACH(send, list, link)
        count++;
    for (; count && (send = TAILQ_FIRST(list)); count--)
        complete(send_queue, send, is_certain || !send->was_published ? cause : &uncertain);
}

static bool is_same_text(const char *a, const char *b) {
    return a == b || strcmp(a, b) == 0;
}

static bool can_share_pack(const struct send *a, const struct send *b) {
    return is_same_text(a->route.key, b->route.key) &&
           is_same_text(a->route.exchange, b->route.exchange) && a->mandatory == b->mandatory &&
           pack_may_hold(a->message, b->message);
}

/* Returns a new pack of `first` and the sends right behind it that fit, or NULL if it goes alone.
 */
static warren_message *pack_with_next(const struct send_queue *send_queue, const struct send *first,
                                      size_t *count) {
    struct packing packing;
    const size_t limit = connection_of(send_queue)->size_limit.limit;
    packing_init(&packing, limit ? limit : SIZE_MAX);
    packing.shows_headers = send_queue->packs_show_headers;
    const struct send *send = first;
    while (send && !send->met_error && packing.count < send_queue->pack_limit &&
           can_share_pack(first, send) && packing_add(&packing, send->message))
        send = TAILQ_NEXT(send, link);
    warren_message *pack = packing.count > 1 ? pack_new(&packing) : NULL;
    *count = pack ? packing.count : 1;
    return pack;
}

static bool goes_alone(const struct send_queue *send_queue, const struct send *send) {
    return send->met_error ||
           user_id_is_untried(&connection_of(send_queue)->user_id, send->message);
}

/* A refusal closes the channel, and the confirms of earlier messages are lost with it. So a message
 * that may well be refused waits for those, or they would have to be sent twice. */
static bool must_await_confirms(const struct send_queue *send_queue, const struct send *send,
                                size_t size) {
    const struct send *earlier = TAILQ_FIRST(&send_queue->unconfirmed);
    return earlier && (goes_alone(send_queue, send) || goes_alone(send_queue, earlier) ||
                       (size > earlier->published_size &&
                        size_limit_is_untried(&connection_of(send_queue)->size_limit, size)));
}

/* The parts of a pack share its sequence number. */
static void publish_next(struct send_queue *send_queue, struct channel *channel) {
    struct send *send = TAILQ_FIRST(&send_queue->waiting);
    warren_error error;
    if (send_queue->before_publish && !send_queue->before_publish(send, &error)) {
        complete(send_queue, send, &error);
        return;
    }
    size_t count = 1;
    warren_message *pack = send_queue->pack_limit ? pack_with_next(send_queue, send, &count) : NULL;
    warren_message *message = pack ? pack : send->message;
    const size_t size = message->size;
    send_queue->awaits_confirms = must_await_confirms(send_queue, send, size);
    const bool is_published =
        !send_queue->awaits_confirms &&
        channel_publish(channel, send->route, message, send->mandatory, &error);
    warren_message_release(pack);
    if (send_queue->awaits_confirms)
        return;
    if (!is_published) {
        complete(send_queue, send, &error);
        return;
    }
    send_queue->has_used_lease = true;
    for (; count; count--, send = TAILQ_FIRST(&send_queue->waiting)) {
        TAILQ_REMOVE(&send_queue->waiting, send, link);
        TAILQ_INSERT_TAIL(&send_queue->unconfirmed, send, link);
        send->sequence = channel->published;
        send->was_published = true;
        send->published_size = size;
    }
}

static void on_declared(struct command_batch *batch, const warren_error *error) {
    struct send_queue *send_queue = CONTAINER_OF(batch, struct send_queue, declaring);
    send_queue->is_declaring = false;
    advance_soon(send_queue);
    if (!error && send_queue->lost_exchange) {
        send_queue->lost_exchange = false;
        connection_note_exchange(send_queue->lease.pool->primary, CONNECTION_EXCHANGE_BACK,
                                 send_queue->declaration->exchange);
    }
    /* An uncertain outcome says nothing about the messages, so the declaration runs again. */
    if (!error)
        send_queue->declared_for = connection_of(send_queue)->generation;
    else if (error->kind != WARREN_UNCERTAIN)
        fail_all(send_queue, &send_queue->waiting, error, false);
}

static void declare_if_needed(struct send_queue *send_queue) {
    if (!send_queue->declaration || send_queue->is_declaring || TAILQ_EMPTY(&send_queue->waiting) ||
        send_queue->declared_for == connection_of(send_queue)->generation)
        return;
    send_queue->is_declaring = true;
    send_queue->declaring = (struct command_batch){.commands = send_queue->declaration,
                                                   .count = 1 + send_queue->more_declarations,
                                                   .done = on_declared,
                                                   .is_for_sender = true};
    command_batch_run(&send_queue->declaring, send_queue->lease.pool, NEVER);
}

static bool fills_pack(const struct send_queue *send_queue) {
    size_t count = 0;
    size_t size = 0;
    const struct send *send = NULL;
    TAILQ_FOREACH(send, &send_queue->waiting, link) {
        size += send->message->size;
        if (++count == send_queue->pack_limit || size >= PACK_SIZE)
            return true;
    }
    return false;
}

/* A sender that is only a little slower than the I/O thread would have each few messages sent at
 * once, and the broker would spend its time on small packs. So while a pack is unconfirmed, the
 * next waits for that confirm, until it is full, or for PACK_LINGER_MS. */
static bool lingers(struct send_queue *send_queue) {
    const struct send *last = TAILQ_LAST(&send_queue->unconfirmed, send_list);
    const struct send *before = last ? TAILQ_PREV(last, send_list, link) : NULL;
    if (!send_queue->lets_packs_fill || !before || before->sequence != last->sequence)
        return false;
    if (send_queue->has_lingered || fills_pack(send_queue))
        return false;
    if (!timer_is_set(&send_queue->linger))
        timer_set(timers_of(send_queue), &send_queue->linger, clock_after_ms(PACK_LINGER_MS));
    return true;
}

static void on_lingered(struct timer *timer) {
    struct send_queue *send_queue = CONTAINER_OF(timer, struct send_queue, linger);
    send_queue->has_lingered = true;
    advance_soon(send_queue);
}

static void advance(struct deferred_call *deferred) {
    struct send_queue *send_queue = CONTAINER_OF(deferred, struct send_queue, advance);
    struct lease *lease = &send_queue->lease;
    declare_if_needed(send_queue);
    /* While others wait for a channel, each holder sends one batch and then gives its channel up.
     */
    const bool must_yield =
        !pool_may_send(lease->pool) || (send_queue->has_used_lease && lease_should_yield(lease));
    if (TAILQ_EMPTY(&send_queue->unconfirmed))
        send_queue->awaits_confirms = false;
    if (lease->channel && lease->channel->is_open && !must_yield && !send_queue->is_declaring)
        while (!TAILQ_EMPTY(&send_queue->waiting) && !send_queue->awaits_confirms &&
               !connection_is_congested(connection_of(send_queue)) && !lingers(send_queue)) {
            timer_clear(timers_of(send_queue), &send_queue->linger);
            publish_next(send_queue, lease->channel);
        }
    send_queue->has_lingered = false;
    const bool has_more = !TAILQ_EMPTY(&send_queue->waiting) && !send_queue->is_declaring;
    if (TAILQ_EMPTY(&send_queue->unconfirmed) && (!has_more || (must_yield && lease->channel)))
        lease_release(lease);
    if (has_more)
        lease_request(lease);
}

static void on_granted(struct lease *lease) {
    struct send_queue *send_queue = send_queue_of(lease);
    send_queue->has_used_lease = false;
    advance_soon(send_queue);
}

/* Moves the unconfirmed sends back in front of the waiting ones, in their order. */
static void send_again(struct send_queue *send_queue, const warren_error *cause) {
    struct send_list not_resent = TAILQ_HEAD_INITIALIZER(not_resent);
    struct send *send = NULL;
    while ((send = TAILQ_LAST(&send_queue->unconfirmed, send_list))) {
        TAILQ_REMOVE(&send_queue->unconfirmed, send, link);
        if (send->never_resend) {
            TAILQ_INSERT_HEAD(&not_resent, send, link);
        } else {
            send->sequence = 0;
            send->was_returned = false;
            send->was_lost = true;
            TAILQ_INSERT_HEAD(&send_queue->waiting, send, link);
        }
    }
    send_queue->last_returned = NULL;
    TAILQ_CONCAT(&send_queue->unconfirmed, &not_resent, link);
    fail_all(send_queue, &send_queue->unconfirmed, cause, false);
}

/* The broker stopped at the first message that is too large, and ignored all from there on. They
 * wait again: one that is too large then fails without being sent, and a pack is made smaller. */
static void take_back_ignored(struct send_queue *send_queue, const warren_error *cause) {
    const struct size_limit *limit = &connection_of(send_queue)->size_limit;
    struct send *refused = TAILQ_FIRST(&send_queue->unconfirmed);
    while (refused && !size_limit_refuses(limit, refused->published_size))
        refused = TAILQ_NEXT(refused, link);
    struct send *send = TAILQ_LAST(&send_queue->unconfirmed, send_list);
    while (refused) {
        struct send *earlier = TAILQ_PREV(send, send_list, link);
        if (send == refused)
            refused = NULL;
        if (!send->is_withdrawn) {
            TAILQ_REMOVE(&send_queue->unconfirmed, send, link);
            TAILQ_INSERT_HEAD(&send_queue->waiting, send, link);
            send->sequence = 0;
            send->was_published = send->was_lost;
        }
        send = earlier;
    }
    send_again(send_queue, cause);
}

/* Anyone on a connection may have caused its error, so one send is blamed only the second time. */
static void find_refused(struct send_queue *send_queue, const warren_error *error, bool is_lost) {
    struct send *send = TAILQ_FIRST(&send_queue->unconfirmed);
    if (!TAILQ_NEXT(send, link) && (send->met_error || !is_lost)) {
        send->was_lost = false;
        complete(send_queue, send, error);
        return;
    }
    TAILQ_FOREACH(send, &send_queue->unconfirmed, link)
        send->met_error = true;
    send_again(send_queue, error);
}

/* Sending such a message again would close every new connection, until it times out. So it goes
 * alone, and fails if the connection then has an error again. Other queues may have taken it. */
static void find_decimal(struct send_queue *send_queue, const warren_error *error) {
    struct send *send = TAILQ_FIRST(&send_queue->unconfirmed);
    if (send->met_error) {
        warren_error cause;
        error_set(&cause, error->kind, "a stream queue cannot store a decimal header: %s",
                  error->message);
        complete(send_queue, send, &cause);
    }
    TAILQ_FOREACH(send, &send_queue->unconfirmed, link)
        send->met_error = fields_have_stored_decimal(send->message->headers);
    send_again(send_queue, error);
}

static bool shows_lost_exchange(const struct send_queue *send_queue, const warren_error *error) {
    const struct command *declaration = send_queue->declaration;
    if (error->kind != WARREN_NOT_FOUND || !declaration ||
        declaration->kind != COMMAND_DECLARE_EXCHANGE)
        return false;
    const struct send *send = NULL;
    TAILQ_FOREACH(send, &send_queue->unconfirmed, link) {
        if (!is_same_text(send->route.exchange, declaration->exchange))
            return false;
    }
    return true;
}

static void on_ended(struct lease *lease, const warren_error *error, bool is_lost) {
    struct send_queue *send_queue = send_queue_of(lease);
    const struct send *first = TAILQ_FIRST(&send_queue->unconfirmed);
    send_queue->declared_for = 0;
    advance_soon(send_queue);
    const bool lost_exchange = !is_lost && shows_lost_exchange(send_queue, error);
    send_queue->lost_exchange |= lost_exchange;
    if (first && error->kind == WARREN_TOO_LARGE)
        take_back_ignored(send_queue, error);
    else if (first && send_queue->finds_refused &&
             (!is_lost || broker_error_is_connection_error(error)))
        find_refused(send_queue, error, is_lost);
    else if (first && is_lost && broker_error_is_connection_error(error))
        find_decimal(send_queue, error);
    /* It is no failure that an auto-delete exchange has gone with its last binding. */
    else if (is_lost || (lost_exchange && send_queue->declaration->auto_delete))
        send_again(send_queue, error);
    else if (first) /* The broker does not say which one it refused, unless there was only one. */
        fail_all(send_queue, &send_queue->unconfirmed, error,
                 first->sequence == TAILQ_LAST(&send_queue->unconfirmed, send_list)->sequence);
    else
        fail_all(send_queue, &send_queue->waiting, error, false);
}

static void confirm(struct send_queue *send_queue, struct send *send, bool accepted) {
    size_limit_note_confirm(&connection_of(send_queue)->size_limit, send->published_size);
    user_id_note_confirm(&connection_of(send_queue)->user_id, send->message);
    if (accepted && !send->was_returned) {
        complete(send_queue, send, NULL);
        return;
    }
    warren_error error;
    if (send->was_returned)
        error_set(&error, WARREN_NOT_FOUND, "no queue takes messages for \"%s\"", send->route.key);
    else
        error_set(&error, WARREN_FULL,
                  "the broker refused the message for \"%s\": a queue is full or unavailable",
                  send->route.key);
    complete(send_queue, send, &error);
}

static void on_confirmed(struct lease *lease, uint64_t sequence, bool through, bool accepted) {
    struct send_queue *send_queue = send_queue_of(lease);
    struct send *send = TAILQ_FIRST(&send_queue->unconfirmed);
    while (send && send->sequence <= sequence) {
        struct send *next = TAILQ_NEXT(send, link);
        if (through || send->sequence == sequence)
            confirm(send_queue, send, accepted);
        send = next;
    }
    advance_soon(send_queue);
}

/* A basic.return has no sequence number, so it is matched by its content. */
static bool is_return_of(const struct send *send, struct route route,
                         const warren_message *message) {
    return send->mandatory && !send->was_returned && strcmp(send->route.key, route.key) == 0 &&
           strcmp(send->route.exchange, route.exchange) == 0 &&
           message_same_property(send->message, message, PROPERTY_CORRELATION_ID) &&
           message_same_property(send->message, message, PROPERTY_MESSAGE_ID) &&
           message_same_body(send->message, message);
}

/* Returns false if the message matches no send. */
static bool note_return(struct send_queue *send_queue, struct route route,
                        const warren_message *message) {
    struct send *send = send_queue->last_returned ? send_queue->last_returned
                                                  : TAILQ_FIRST(&send_queue->unconfirmed);
    while (send && !is_return_of(send, route, message))
        send = TAILQ_NEXT(send, link);
    if (send) {
        send->was_returned = true;
        send_queue->last_returned = send;
    }
    return send != NULL;
}

static void on_returned(struct lease *lease, struct route route, warren_message *message) {
    struct send_queue *send_queue = send_queue_of(lease);
    /* Try the whole message first, because the program may have published a pack itself. */
    if (note_return(send_queue, route, message) || !send_queue->pack_limit || !is_pack(message))
        return;
    const char *fault = NULL;
    const size_t count = pack_count(message, &fault);
    if (count == 0 || count > PACK_PARTS)
        return;
    warren_message *parts[PACK_PARTS];
    if (pack_read(message, PACK_FIRST_PART, count, parts)) {
        for (size_t i = 0; i < count; i++) {
            note_return(send_queue, route, parts[i]);
            warren_message_release(parts[i]);
        }
    } else {
        /* The returned parts are unknown and must not pass for successes, so everything unconfirmed
         * is sent again. */
        warren_error error;
        error_no_memory(&error);
        lease_abandon(lease);
        on_ended(lease, &error, true);
    }
}

static void on_connection(struct connection_observer *observer, enum connection_event event) {
    struct send_queue *send_queue = CONTAINER_OF(observer, struct send_queue, observer);
    if (event == CONNECTION_DRAINED && send_queue->lease.channel)
        advance_soon(send_queue);
}

void send_queue_open(struct send_queue *send_queue, struct pool *pool) {
    static const struct lease_events events = {
        .granted = on_granted,
        .ended = on_ended,
        .confirmed = on_confirmed,
        .returned = on_returned,
    };
    *send_queue = (struct send_queue){
        .lease = {.pool = pool, .events = &events},
        .observer.notify = on_connection,
        .advance.run = advance,
        .linger.expired = on_lingered,
    };
    TAILQ_INIT(&send_queue->waiting);
    TAILQ_INIT(&send_queue->unconfirmed);
    connection_observe(pool->connection, &send_queue->observer);
}

void send_queue_close(struct send_queue *send_queue) {
    if (send_queue->is_declaring)
        command_batch_cancel(&send_queue->declaring);
    if (TAILQ_EMPTY(&send_queue->unconfirmed))
        lease_release(&send_queue->lease);
    else
        lease_abandon(&send_queue->lease);
    warren_error closed;
    error_set(&closed, WARREN_CLOSED, "the sender was closed first");
    fail_all(send_queue, &send_queue->unconfirmed, &closed, false);
    fail_all(send_queue, &send_queue->waiting, &closed, false);
    deferred_cancel(&send_queue->advance);
    timer_clear(timers_of(send_queue), &send_queue->linger);
    connection_forget(connection_of(send_queue), &send_queue->observer);
}

void send_queue_add(struct send_queue *send_queue, struct send *send) {
    TAILQ_INSERT_TAIL(&send_queue->waiting, send, link);
    advance_soon(send_queue);
}

void send_queue_declare_again(struct send_queue *send_queue) {
    /* Otherwise, in a busy pool, it could use every turn for declaring and none for sending. */
    if (!send_queue->lease.is_waiting)
        send_queue->declared_for = 0;
}

bool send_queue_withdraw(struct send_queue *send_queue, struct send *send) {
    send->never_resend = send->is_withdrawn = true;
    if (send->sequence)
        return false;
    TAILQ_REMOVE(&send_queue->waiting, send, link);
    advance_soon(send_queue);
    return true;
}

bool send_queue_explain_delay(const struct send_queue *send_queue, const struct send *send,
                              warren_error *error) {
    if (!send->was_published)
        return connection_explain_delay(connection_of(send_queue), "the message was not sent",
                                        error);
    warren_error cause;
    connection_explain_delay(connection_of(send_queue),
                             "the broker may or may not have the message", &cause);
    return error_set(error, WARREN_UNCERTAIN, "%s", cause.message);
}
