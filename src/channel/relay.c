/* What a consumer sends before it acknowledges a delivery. The I/O thread owns it. */
#include "channel/relay.h"

#include "channel/consumer.h"
#include "channel/outbox.h"
#include "channel/reply_address.h"
#include "core/container.h"

#include <stdlib.h>

/* A lane is looked at this often: to try again, to keep a queue from expiring, and to be freed. */
enum { REVIEW_MS = 1000 };

enum lane_kind { LANE_COPIES, LANE_REPLIES, LANE_PACKED_REPLIES };

/* One destination has one outbox, so that a queue which refuses holds up no other. */
struct lane {
    struct consumer *consumer;
    enum lane_kind kind;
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

struct answers {
    char address[NAME_SIZE];
    struct packing packing;
};

static struct connection *connection_of(const struct consumer *consumer) {
    return consumer->channel.connection;
}

static void report_lost_reply(const struct consumer *consumer, const warren_error *error) {
    log_write(connection_of(consumer)->log, WARREN_LOG_ERROR, NULL, "a reply could not be sent: %s",
              error->message);
}

/* ---- On a pooled channel, with a confirm ---- */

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
        log_write(connection_of(lane->consumer)->log, WARREN_LOG_WARNING, NULL,
                  "a message stays unacknowledged until \"%s\" takes it: %s", errand->key,
                  error->message);
    lane->has_complained = errand->has_failed = true;
    TAILQ_INSERT_TAIL(&lane->failed, &errand->send, link);
}

static void on_sent(struct send *send, const warren_error *error) {
    struct errand *errand = CONTAINER_OF(send, struct errand, send);
    struct consumer *consumer = errand->lane->consumer;
    struct receipt *receipt = errand->receipt;
    if (error && receipt && errand->lane->kind == LANE_COPIES) {
        try_later(errand, error);
        return;
    }
    if (error && receipt)
        report_lost_reply(consumer, error);
    errand_free(errand);
    if (receipt) {
        receipt->errand = NULL;
        consumer_settle(consumer, receipt, SETTLE_ACK);
    }
}

/* The delivery will come again, so a copy that has not left is not needed. */
void relay_forget(struct receipt *receipt) {
    struct errand *errand = receipt->errand;
    if (!errand)
        return;
    receipt->errand = NULL;
    errand->receipt = NULL;
    if (errand->has_failed)
        TAILQ_REMOVE(&errand->lane->failed, &errand->send, link);
    if (errand->has_failed || (errand->lane->kind == LANE_COPIES &&
                               outbox_withdraw(&errand->lane->outbox, &errand->send)))
        errand_free(errand);
}

static void lane_free(struct lane *lane) {
    outbox_close(&lane->outbox);
    alarm_clear(&connection_of(lane->consumer)->loop->alarms, &lane->review);
    LIST_REMOVE(lane, link);
    json_decref(lane->declaration.arguments);
    free(lane);
}

static void review_later(struct lane *lane) {
    alarm_set(&connection_of(lane->consumer)->loop->alarms, &lane->review,
              clock_after_ms(REVIEW_MS));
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

static struct lane *lane_for(struct consumer *consumer, enum lane_kind kind,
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
    lane->outbox.pack_limit = kind == LANE_PACKED_REPLIES ? PACK_PARTS : 0;
    if (declaration) {
        lane->declaration = *declaration;
        json_incref(declaration->arguments);
        lane->outbox.preparation = &lane->declaration;
    }
    LIST_INSERT_HEAD(&consumer->relay.lanes, lane, link);
    review_later(lane);
    return lane;
}

static bool run_errand(struct lane *lane, struct receipt *receipt, const char *key,
                       warren_message *message) {
    const size_t key_size = strlen(key) + 1;
    struct errand *errand = lane ? malloc(sizeof *errand + key_size) : NULL;
    if (!errand)
        return false;
    *errand = (struct errand){
        .send = {{"", errand->key},
                 warren_message_ref(message),
                 lane->kind == LANE_COPIES,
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

bool relay_copy(struct consumer *consumer, struct receipt *receipt, warren_message *copy,
                const struct command *declaration) {
    message_seal(copy);
    const bool is_on_its_way = message_is_sound(copy) &&
                               run_errand(lane_for(consumer, LANE_COPIES, declaration), receipt,
                                          declaration ? declaration->queue : consumer->queue, copy);
    warren_message_release(copy);
    return is_on_its_way;
}

/* ---- On the consumer's own channel, which keeps the order ---- */

/* Without a channel there is no ack either, and the request will be delivered again. */
static void publish(struct consumer *consumer, const char *address, warren_message *reply) {
    warren_error error;
    if (consumer->channel.is_open &&
        !channel_publish(&consumer->channel, (struct route){"", address}, reply, false, &error))
        report_lost_reply(consumer, &error);
}

void relay_flush(struct consumer *consumer) {
    struct answers *answers = consumer->relay.answers;
    if (!answers || !answers->packing.count)
        return;
    struct packing *packing = &answers->packing;
    warren_message *pack = packing->count > 1 ? pack_new(packing) : NULL;
    if (pack)
        publish(consumer, answers->address, pack);
    for (size_t i = 0; i < packing->count; i++) {
        if (!pack)
            publish(consumer, answers->address, packing->parts[i]);
        warren_message_release(packing->parts[i]);
    }
    warren_message_release(pack);
    packing->count = packing->size = 0;
}

static void on_end_of_turn(struct chore *chore) {
    relay_flush(CONTAINER_OF(chore, struct consumer, relay.flush));
}

static bool gather(struct consumer *consumer, const char *address, warren_message *reply) {
    struct relay *relay = &consumer->relay;
    if (!relay->answers && !(relay->answers = calloc(1, sizeof *relay->answers)))
        return false;
    struct answers *answers = relay->answers;
    if (strcmp(answers->address, address) != 0 || !packing_add(&answers->packing, reply)) {
        relay_flush(consumer);
        text_format(answers->address, sizeof answers->address, "%s", address);
        if (!packing_add(&answers->packing, reply))
            return false;
    }
    warren_message_ref(reply);
    loop_defer(connection_of(consumer)->loop, &relay->flush);
    return true;
}

void relay_reply(struct consumer *consumer, struct receipt *receipt, const char *address,
                 warren_message *reply) {
    if (consumer->is_closed)
        return;
    if (consumer->relay.pool->connection != connection_of(consumer)) {
        const enum lane_kind kind = receipt->is_packed ? LANE_PACKED_REPLIES : LANE_REPLIES;
        if (!run_errand(lane_for(consumer, kind, NULL), receipt, address, reply))
            consumer_settle(consumer, receipt, SETTLE_REQUEUE);
        return;
    }
    if (receipt->is_held && !receipt->is_packed && reply_address_is_direct(address))
        channel_ack_ahead(&consumer->channel, receipt->tag);
    /* Only a caller who sent a pack is known to read one. */
    if (!receipt->is_packed || !gather(consumer, address, reply))
        publish(consumer, address, reply);
    consumer_settle(consumer, receipt, SETTLE_ACK);
}

void relay_init(struct relay *relay) {
    *relay = (struct relay){.flush.run = on_end_of_turn};
}

void relay_close(struct consumer *consumer) {
    struct relay *relay = &consumer->relay;
    relay_flush(consumer);
    chore_cancel(&relay->flush);
    free(relay->answers);
    relay->answers = NULL;
    for (struct lane *lane = LIST_FIRST(&relay->lanes), *next = NULL; lane; lane = next) {
        next = LIST_NEXT(lane, link);
        lane_free(lane);
    }
}
