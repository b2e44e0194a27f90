/* Publishes a message, and acknowledges a delivery after the confirm. The I/O thread owns it. */
#include "channel/confirmed_publish.h"

#include "channel/consumer.h"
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
    struct command declaration; /* Its queue is empty if there is nothing to declare. */
    struct send_queue send_queue;
    struct send_list failed;
    size_t publishes;
    bool has_logged;
    struct timer review;
    LIST_ENTRY(destination) link;
};

struct confirmed_publish {
    struct send send;
    struct destination *destination;
    struct receipt *receipt; /* NULL once it is no longer held. */
    bool has_failed;         /* It is in the destination's `failed`, not in its send queue. */
    bool met_conflict;
    char key[];
};

static void confirmed_publish_free(struct confirmed_publish *pending) {
    pending->destination->publishes--;
    warren_message_release(pending->send.message);
    free(pending);
}

static void send_again(struct confirmed_publish *pending) {
    struct send *send = &pending->send;
    pending->has_failed = false;
    *send = (struct send){send->route, send->message, send->mandatory, send->done};
    send_queue_add(&pending->destination->send_queue, send);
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

static void on_sent(struct send *send, const warren_error *error) {
    struct confirmed_publish *pending = CONTAINER_OF(send, struct confirmed_publish, send);
    struct consumer *consumer = pending->destination->consumer;
    struct receipt *receipt = pending->receipt;
    const bool is_copy = pending->destination->kind == CONFIRMED_PUBLISH_COPY;
    if (error && is_copy && (receipt || is_only_copy(pending))) {
        try_later(pending, error);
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
        (pending->destination->kind == CONFIRMED_PUBLISH_COPY &&
         send_queue_withdraw(&pending->destination->send_queue, &pending->send)))
        confirmed_publish_free(pending);
}

static void destination_free(struct destination *destination) {
    send_queue_close(&destination->send_queue);
    for (struct send *send = TAILQ_FIRST(&destination->failed), *next = NULL; send; send = next) {
        next = TAILQ_NEXT(send, link);
        log_write(destination->consumer->channel.connection->log, WARREN_LOG_ERROR, NULL,
                  "a listener closed before \"%s\" had confirmed a message for it",
                  send->route.key);
        confirmed_publish_free(CONTAINER_OF(send, struct confirmed_publish, send));
    }
    timer_clear(consumer_timers(destination->consumer), &destination->review);
    LIST_REMOVE(destination, link);
    json_decref(destination->declaration.arguments);
    free(destination);
}

static void review_later(struct destination *destination) {
    timer_set(consumer_timers(destination->consumer), &destination->review,
              clock_after_ms(REVIEW_MS));
}

static void review(struct timer *timer) {
    struct destination *destination = CONTAINER_OF(timer, struct destination, review);
    if (!destination->publishes) {
        destination_free(destination);
        return;
    }
    send_queue_declare_again(&destination->send_queue);
    for (struct send *send = NULL; (send = TAILQ_FIRST(&destination->failed));) {
        TAILQ_REMOVE(&destination->failed, send, link);
        send_again(CONTAINER_OF(send, struct confirmed_publish, send));
    }
    review_later(destination);
}

static struct destination *destination_for(struct consumer *consumer,
                                           enum confirmed_publish_kind kind,
                                           const struct command *declaration) {
    struct destination *destination = NULL;
    LIST_FOREACH(destination, &consumer->outgoing.destinations, link) {
        if (destination->kind == kind &&
            strcmp(destination->declaration.queue, declaration ? declaration->queue : "") == 0)
            return destination;
    }
    destination = malloc(sizeof *destination);
    if (!destination)
        return NULL;
    *destination =
        (struct destination){.consumer = consumer, .kind = kind, .review.expired = review};
    TAILQ_INIT(&destination->failed);
    send_queue_open(&destination->send_queue, consumer->outgoing.pool);
    destination->send_queue.pack_limit = kind == CONFIRMED_PUBLISH_PACKED_REPLY ? PACK_PARTS : 0;
    if (declaration) {
        destination->declaration = *declaration;
        json_incref(declaration->arguments);
        destination->send_queue.declaration = &destination->declaration;
    }
    LIST_INSERT_HEAD(&consumer->outgoing.destinations, destination, link);
    review_later(destination);
    return destination;
}

bool confirmed_publish_run(struct consumer *consumer, enum confirmed_publish_kind kind,
                           const struct command *declaration, struct receipt *receipt,
                           const char *key, warren_message *message) {
    struct destination *destination = destination_for(consumer, kind, declaration);
    const size_t key_size = strlen(key) + 1;
    struct confirmed_publish *pending = destination ? malloc(sizeof *pending + key_size) : NULL;
    if (!pending)
        return false;
    *pending = (struct confirmed_publish){
        .send = {{"", pending->key},
                 warren_message_ref(message),
                 destination->kind == CONFIRMED_PUBLISH_COPY,
                 on_sent},
        .destination = destination,
        .receipt = receipt->is_held ? receipt : NULL,
    };
    memcpy(pending->key, key, key_size);
    pending->send.never_resend = reply_address_is_direct(key);
    if (receipt->is_held)
        receipt->pending = pending;
    destination->publishes++;
    send_queue_add(&destination->send_queue, &pending->send);
    return true;
}

void confirmed_publishes_close(struct consumer *consumer) {
    for (struct destination *destination = LIST_FIRST(&consumer->outgoing.destinations),
                            *next = NULL;
         destination; destination = next) {
        next = LIST_NEXT(destination, link);
        destination_free(destination);
    }
}
