/* What a consumer sends on a pooled channel, with a confirm. The I/O thread owns it. */
#include "channel/errand.h"

#include "channel/consumer.h"
#include "channel/outbox.h"
#include "channel/reply_address.h"
#include "core/container.h"

#include <stdlib.h>

/* A lane is looked at this often: to try again, to keep a queue from expiring, and to be freed. */
enum { REVIEW_MS = 1000 };

/* One destination has one outbox, so that a queue which refuses holds up no other. */
struct lane {
    struct consumer *consumer;
    enum errand_kind kind;
    struct command declaration; /* Its queue is empty if there is nothing to declare. */
    struct outbox outbox;
    struct send_list failed;
    size_t errands;
    bool has_complained;
    struct alarm review;
    LIST_ENTRY(lane) link;
};

struct errand {
    struct send send;
    struct lane *lane;
    struct receipt *receipt; /* NULL once it is no longer held. */
    bool has_failed;         /* It is among the lane's failed, and not in its outbox. */
    bool met_conflict;
    char key[];
};

static void errand_free(struct errand *errand) {
    errand->lane->errands--;
    warren_message_release(errand->send.message);
    free(errand);
}

static void send_again(struct errand *errand) {
    struct send *send = &errand->send;
    errand->has_failed = false;
    *send = (struct send){send->route, send->message, send->mandatory, send->done};
    outbox_add(&errand->lane->outbox, send);
}

static void try_later(struct errand *errand, const warren_error *error) {
    struct lane *lane = errand->lane;
    /* Someone has declared the queue with settings of their own. It is used as it is. */
    const bool is_conflict = error->kind == WARREN_CONFLICT && !errand->send.was_published;
    if (is_conflict || error->kind == WARREN_NOT_FOUND)
        lane->declaration.passive = is_conflict;
    if (is_conflict && !errand->met_conflict) {
        errand->met_conflict = true;
        send_again(errand);
        return;
    }
    if (!lane->has_complained)
        log_write(lane->consumer->channel.connection->log, WARREN_LOG_WARNING, NULL,
                  "a message stays unacknowledged until \"%s\" takes it: %s", errand->key,
                  error->message);
    lane->has_complained = errand->has_failed = true;
    TAILQ_INSERT_TAIL(&lane->failed, &errand->send, link);
}

static void on_sent(struct send *send, const warren_error *error) {
    struct errand *errand = CONTAINER_OF(send, struct errand, send);
    struct consumer *consumer = errand->lane->consumer;
    struct receipt *receipt = errand->receipt;
    if (error && receipt && errand->lane->kind == ERRAND_COPY) {
        try_later(errand, error);
        return;
    }
    if (error && receipt)
        relay_report_lost_reply(consumer, error);
    errand_free(errand);
    if (receipt) {
        receipt->errand = NULL;
        consumer_settle(consumer, receipt, SETTLE_ACK);
    }
}

/* The delivery will come again, so a copy that has not left is not needed. */
void errand_forget(struct receipt *receipt) {
    struct errand *errand = receipt->errand;
    if (!errand)
        return;
    receipt->errand = NULL;
    errand->receipt = NULL;
    if (errand->has_failed)
        TAILQ_REMOVE(&errand->lane->failed, &errand->send, link);
    if (errand->has_failed || (errand->lane->kind == ERRAND_COPY &&
                               outbox_withdraw(&errand->lane->outbox, &errand->send)))
        errand_free(errand);
}

static void lane_free(struct lane *lane) {
    outbox_close(&lane->outbox);
    alarm_clear(consumer_alarms(lane->consumer), &lane->review);
    LIST_REMOVE(lane, link);
    json_decref(lane->declaration.arguments);
    free(lane);
}

static void review_later(struct lane *lane) {
    alarm_set(consumer_alarms(lane->consumer), &lane->review, clock_after_ms(REVIEW_MS));
}

static void review(struct alarm *alarm) {
    struct lane *lane = CONTAINER_OF(alarm, struct lane, review);
    if (!lane->errands) {
        lane_free(lane);
        return;
    }
    lane->outbox.prepared_for = 0;
    for (struct send *send = NULL; (send = TAILQ_FIRST(&lane->failed));) {
        TAILQ_REMOVE(&lane->failed, send, link);
        send_again(CONTAINER_OF(send, struct errand, send));
    }
    review_later(lane);
}

static struct lane *lane_for(struct consumer *consumer, enum errand_kind kind,
                             const struct command *declaration) {
    struct lane *lane = NULL;
    LIST_FOREACH(lane, &consumer->relay.lanes, link) {
        if (lane->kind == kind &&
            strcmp(lane->declaration.queue, declaration ? declaration->queue : "") == 0)
            return lane;
    }
    lane = malloc(sizeof *lane);
    if (!lane)
        return NULL;
    *lane = (struct lane){.consumer = consumer, .kind = kind, .review.ring = review};
    TAILQ_INIT(&lane->failed);
    outbox_open(&lane->outbox, consumer->relay.pool);
    lane->outbox.pack_limit = kind == ERRAND_PACKED_REPLY ? PACK_PARTS : 0;
    if (declaration) {
        lane->declaration = *declaration;
        json_incref(declaration->arguments);
        lane->outbox.preparation = &lane->declaration;
    }
    LIST_INSERT_HEAD(&consumer->relay.lanes, lane, link);
    review_later(lane);
    return lane;
}

bool errand_run(struct consumer *consumer, enum errand_kind kind, const struct command *declaration,
                struct receipt *receipt, const char *key, warren_message *message) {
    struct lane *lane = lane_for(consumer, kind, declaration);
    const size_t key_size = strlen(key) + 1;
    struct errand *errand = lane ? malloc(sizeof *errand + key_size) : NULL;
    if (!errand)
        return false;
    *errand = (struct errand){
        .send = {{"", errand->key},
                 warren_message_ref(message),
                 lane->kind == ERRAND_COPY,
                 on_sent},
        .lane = lane,
        .receipt = receipt->is_held ? receipt : NULL,
    };
    memcpy(errand->key, key, key_size);
    errand->send.is_given_up = reply_address_is_direct(key);
    if (receipt->is_held)
        receipt->errand = errand;
    lane->errands++;
    outbox_add(&lane->outbox, &errand->send);
    return true;
}

void errands_close(struct consumer *consumer) {
    for (struct lane *lane = LIST_FIRST(&consumer->relay.lanes), *next = NULL; lane; lane = next) {
        next = LIST_NEXT(lane, link);
        lane_free(lane);
    }
}
