/* Sends messages into the delay ladder. The I/O thread owns it. */
#include "endpoints/send/delay_sender.h"

#include "core/container.h"
#include "core/error.h"
#include "endpoints/send/delay_declarer.h"

#include <stdlib.h>

enum { MOST_MISSES = 2, MOST_NACKS = 8, NACK_PAUSE_MS = 250 };

struct delay_sender {
    struct delay_declarer declarer;
    struct send_list undeclared; /* They wait for a part of the ladder. */
    struct send_queue send_queue;
    struct send_list unsaved; /* They are confirmed, but perhaps by a queue that is not on disk. */
    struct send_list nacked;  /* They wait for `nack_timer`. */
    struct timer nack_timer;
    struct deferred_call advance;
    bool is_closing;
    char entries[DELAY_RUNGS + 1][NAME_SIZE];
};

static struct delayed_send *delayed_of(struct send *send) {
    return CONTAINER_OF(send, struct delayed_send, send);
}

static uint64_t generation_of(const struct delay_sender *sender) {
    return sender->declarer.node->publishing->connection->generation;
}

static void advance_soon(struct delay_sender *sender) {
    loop_defer(&sender->declarer.node->loop, &sender->advance);
}

static void release_copy(struct delayed_send *delayed) {
    warren_message_release(delayed->send.message);
    delayed->send.message = NULL;
}

static void enlist(struct delayed_send *delayed, struct send_list *list) {
    release_copy(delayed);
    delayed->list = list;
    TAILQ_INSERT_TAIL(list, &delayed->send, link);
}

static void unlist(struct delayed_send *delayed) {
    TAILQ_REMOVE(delayed->list, &delayed->send, link);
    delayed->list = NULL;
}

static void finish(struct delayed_send *delayed, const warren_error *error) {
    release_copy(delayed);
    warren_error uncertain;
    if (error && delayed->send.was_lost && error->kind != WARREN_UNCERTAIN) {
        error_set(&uncertain, WARREN_UNCERTAIN, "the broker may or may not have the message: %s",
                  error->message);
        error = &uncertain;
    }
    delayed->done(delayed, error);
}

/* An exclusive queue gets no exit of its own, which would outlast it. */
static struct delay_part missing_part(struct delayed_send *delayed) {
    const struct delay_declarer *declarer = &delayed->sender->declarer;
    delayed->destination.is_temporary |=
        delay_declarer_found_exclusive(declarer, delayed->destination.route);
    return delay_declarer_find_missing(declarer, delayed->destination, delay_top_rung(delayed->due),
                                       delay_is_high_priority(delayed->message));
}

/* A refusal fails only the messages that need that part. */
static void on_declarer_changed(struct delay_declarer *declarer, const warren_error *refusal) {
    struct delay_sender *sender = CONTAINER_OF(declarer, struct delay_sender, declarer);
    advance_soon(sender);
    if (!refusal)
        return;
    warren_error error;
    error_copy(&error, refusal);
    error_prefix(&error, "cannot delay the message");
    for (struct send *send = TAILQ_FIRST(&sender->undeclared), *next = NULL; send; send = next) {
        next = TAILQ_NEXT(send, link);
        const struct delay_part missing = missing_part(delayed_of(send));
        if (delay_parts_are_same(&missing, &declarer->part)) {
            unlist(delayed_of(send));
            finish(delayed_of(send), &error);
        }
    }
}

/* The rest of the delay is worked out at each write, so no wait in the client adds to it. */
static bool make_copy(struct send *send, warren_error *error) {
    struct delayed_send *delayed = delayed_of(send);
    char exit[NAME_SIZE];
    unsigned rung = 0;
    delay_name_exit(exit, delayed->sender->declarer.node->settings.space, delayed->destination);
    warren_message_release(send->message);
    send->message = delay_make_copy(delayed->message, exit, delayed->due, &rung);
    send->route.exchange = delayed->sender->entries[rung];
    return message_check(send->message, SIZE_MAX, error);
}

static void on_nack_timer(struct timer *timer) {
    struct delay_sender *sender = CONTAINER_OF(timer, struct delay_sender, nack_timer);
    for (struct send *send = NULL; (send = TAILQ_FIRST(&sender->nacked));) {
        unlist(delayed_of(send));
        enlist(delayed_of(send), &sender->undeclared);
    }
    advance_soon(sender);
}

/* RabbitMQ 3.10 refuses messages for a quorum queue that another sender is still creating. */
static void send_later(struct delay_sender *sender, struct delayed_send *delayed) {
    delayed->send.was_published = false;
    enlist(delayed, &sender->nacked);
    delay_declarer_note_new_queue(&sender->declarer);
    if (!timer_is_set(&sender->nack_timer))
        timer_set(&sender->declarer.node->loop.timers, &sender->nack_timer,
                  clock_after_ms(NACK_PAUSE_MS));
}

static void on_sent(struct send *send, const warren_error *error) {
    struct delayed_send *delayed = delayed_of(send);
    struct delay_sender *sender = delayed->sender;
    const bool is_missing = error && error->kind == WARREN_NOT_FOUND;
    const bool may_wait = !send->is_withdrawn && !sender->is_closing;
    sender->declarer.declared.is_doubted |=
        is_missing || (error && error->kind == WARREN_UNCERTAIN);
    if (!error && sender->declarer.has_unsaved && may_wait) {
        send->was_lost = true; /* From here on, any failure is uncertain. */
        delayed->generation = generation_of(sender);
        enlist(delayed, &sender->unsaved);
    } else if (is_missing && may_wait && delayed->misses++ < MOST_MISSES) {
        send->was_published = false;
        enlist(delayed, &sender->undeclared);
        advance_soon(sender);
    } else if (error && error->kind == WARREN_FULL && may_wait && delayed->nacks++ < MOST_NACKS) {
        send_later(sender, delayed);
    } else {
        finish(delayed, error);
    }
}

static void send_now(struct delay_sender *sender, struct delayed_send *delayed) {
    const bool was_lost = delayed->send.was_lost;
    delayed->send = (struct send){
        .route = {sender->entries[0], delayed->destination.route.key},
        .message = warren_message_ref(delayed->message),
        .mandatory = true,
        .done = on_sent,
        .was_published = was_lost,
        .was_lost = was_lost,
    };
    send_queue_add(&sender->send_queue, &delayed->send);
}

/* If the connection was lost meanwhile, the broker may have crashed too soon. */
static void finish_saved(struct delay_sender *sender) {
    for (struct send *send = NULL; (send = TAILQ_FIRST(&sender->unsaved));) {
        struct delayed_send *delayed = delayed_of(send);
        unlist(delayed);
        if (delayed->generation == generation_of(sender))
            finish(delayed, NULL);
        else
            enlist(delayed, &sender->undeclared);
    }
}

/* Sends what it can. Of the rest, the message that is due first has its parts declared first. */
static void advance(struct deferred_call *deferred) {
    struct delay_sender *sender = CONTAINER_OF(deferred, struct delay_sender, advance);
    if (!sender->declarer.has_unsaved)
        finish_saved(sender);
    delay_declarer_review(&sender->declarer);
    struct delay_part needed = {.kind = PART_NONE};
    struct delay_destination destination = {{"", ""}};
    instant first_due = NEVER;
    for (struct send *send = TAILQ_FIRST(&sender->undeclared), *next = NULL; send; send = next) {
        next = TAILQ_NEXT(send, link);
        struct delayed_send *delayed = delayed_of(send);
        const struct delay_part missing = missing_part(delayed);
        if (missing.kind == PART_NONE) {
            unlist(delayed);
            send_now(sender, delayed);
        } else if (delayed->due.at < first_due) {
            first_due = delayed->due.at;
            destination = delayed->destination;
            needed = missing;
        }
    }
    delay_declarer_advance(&sender->declarer, needed, destination);
}

struct delay_sender *delay_sender_open(warren_node *node, const struct command *declaration) {
    struct delay_sender *sender = calloc(1, sizeof *sender);
    if (!sender)
        return NULL;
    sender->declarer.node = node;
    /* Someone else's queue may be missing or exclusive. */
    sender->declarer.checks_queues =
        declaration && (declaration->kind != COMMAND_DECLARE_QUEUE ||
                        (declaration->passive && !declaration->creates_if_missing));
    sender->declarer.changed = on_declarer_changed;
    sender->advance.run = advance;
    sender->nack_timer.expired = on_nack_timer;
    TAILQ_INIT(&sender->undeclared);
    TAILQ_INIT(&sender->unsaved);
    TAILQ_INIT(&sender->nacked);
    send_queue_open(&sender->send_queue, node->publishing);
    sender->send_queue.declaration = declaration;
    sender->send_queue.before_publish = make_copy;
    for (unsigned rung = 0; rung <= DELAY_RUNGS; rung++)
        delay_name_entry(sender->entries[rung], node->settings.space, rung);
    return sender;
}

static void fail_closed(struct send_list *list) {
    warren_error closed;
    error_set(&closed, WARREN_CLOSED, "the sender was closed first");
    for (struct send *send = NULL; (send = TAILQ_FIRST(list));) {
        unlist(delayed_of(send));
        finish(delayed_of(send), &closed);
    }
}

void delay_sender_close(struct delay_sender *sender) {
    if (!sender)
        return;
    sender->is_closing = true;
    delay_declarer_close(&sender->declarer);
    fail_closed(&sender->unsaved);
    send_queue_close(&sender->send_queue);
    fail_closed(&sender->nacked);
    fail_closed(&sender->undeclared);
    timer_clear(&sender->declarer.node->loop.timers, &sender->nack_timer);
    deferred_cancel(&sender->advance);
    free(sender);
}

void delay_sender_add(struct delay_sender *sender, struct delayed_send *delayed) {
    delayed->sender = sender;
    enlist(delayed, &sender->undeclared);
    /* A batch ends with an advance anyway, and each looks at every message that waits. */
    if (sender->declarer.part.kind == PART_NONE || missing_part(delayed).kind == PART_NONE)
        advance_soon(sender);
    if (*delayed->destination.route.exchange)
        delay_declarer_note_due(&sender->declarer, delayed->due.at);
}

bool delayed_send_withdraw(struct delayed_send *delayed) {
    if (delayed->list)
        unlist(delayed);
    else if (!send_queue_withdraw(&delayed->sender->send_queue, &delayed->send))
        return false;
    release_copy(delayed);
    return true;
}

bool delayed_send_explain_delay(const struct delayed_send *delayed, warren_error *error) {
    return send_queue_explain_delay(&delayed->sender->send_queue, &delayed->send, error);
}
