/* What a consumer publishes before it acknowledges a delivery. The I/O thread owns it. */
#include "channel/publish_then_ack.h"

#include "channel/broker_error.h"
#include "channel/consumer.h"
#include "channel/reply_address.h"
#include "core/container.h"

#include <stdlib.h>

/* After a refusal, every reply waits for a confirm for this long. */
enum { CONFIRMING_MS = 60000 };

struct reply_pack {
    char address[NAME_SIZE];
    struct packing packing;
};

static struct connection *connection_of(const struct consumer *consumer) {
    return consumer->channel.connection;
}

void publish_then_ack_report_lost_reply(const struct consumer *consumer,
                                        const warren_error *error) {
    log_write(connection_of(consumer)->log, WARREN_LOG_ERROR, NULL, "a reply could not be sent: %s",
              error->message);
}

bool publish_then_ack_copy(struct consumer *consumer, struct receipt *receipt, warren_message *copy,
                           const struct command *declaration) {
    message_seal(copy);
    const bool is_started =
        message_is_sound(copy) &&
        confirmed_publish_run(consumer, CONFIRMED_PUBLISH_COPY, declaration, receipt,
                              declaration ? declaration->queue : consumer->queue, copy);
    warren_message_release(copy);
    return is_started;
}

/* ---- Replies on the consumer's own channel. Its order puts them ahead of the ack. ---- */

/* Without a channel there is no ack either, and the request will be delivered again. */
static bool publish(struct consumer *consumer, const char *address, warren_message *reply,
                    warren_error *error) {
    return !consumer->channel.is_open ||
           channel_publish(&consumer->channel, (struct route){"", address}, reply, false, error) ||
           error->kind == WARREN_CLOSED;
}

void publish_then_ack_flush(struct consumer *consumer) {
    struct reply_pack *reply_pack = consumer->outgoing.reply_pack;
    if (!reply_pack || !reply_pack->packing.count)
        return;
    timer_clear(&connection_of(consumer)->loop->timers, &consumer->outgoing.linger);
    struct packing *packing = &reply_pack->packing;
    warren_message *pack = packing->count > 1 ? pack_new(packing) : NULL;
    warren_error error;
    const bool is_sent = pack && publish(consumer, reply_pack->address, pack, &error);
    for (size_t i = 0; i < packing->count; i++) {
        if (!is_sent && !publish(consumer, reply_pack->address, packing->parts[i], &error))
            publish_then_ack_report_lost_reply(consumer, &error);
        warren_message_release(packing->parts[i]);
    }
    warren_message_release(pack);
    packing->count = packing->size = 0;
}

static void on_end_of_turn(struct deferred_call *deferred) {
    publish_then_ack_flush(CONTAINER_OF(deferred, struct consumer, outgoing.flush));
}

static void on_lingered(struct timer *timer) {
    publish_then_ack_flush(CONTAINER_OF(timer, struct consumer, outgoing.linger));
}

/* A pack of replies cannot wait for a confirm, since its requests are settled. So packs stay small
 * until the broker has confirmed a message of their full size, which goes to no queue. */
static void try_full_pack(struct consumer *consumer) {
    struct size_limit *limit = &connection_of(consumer)->size_limit;
    const size_t size = PACK_FIRST_PART + PACK_SIZE;
    if (limit->has_tried_pack || !size_limit_is_untried(limit, size))
        return;
    warren_message *padding = message_new(size);
    if (message_is_sound(padding)) {
        memset(padding->body, 0, size);
        message_seal(padding);
        limit->has_tried_pack = confirmed_publish_run(consumer, CONFIRMED_PUBLISH_REPLY, NULL,
                                                      &(struct receipt){0}, "", padding);
    }
    warren_message_release(padding);
}

/* `may_linger` is false for the part of a stream, which no acknowledgement follows. */
static bool add_to_pack(struct consumer *consumer, const struct reply *reply, bool may_linger) {
    struct publish_then_ack *outgoing = &consumer->outgoing;
    if (!outgoing->reply_pack && !(outgoing->reply_pack = calloc(1, sizeof *outgoing->reply_pack)))
        return false;
    struct reply_pack *reply_pack = outgoing->reply_pack;
    struct packing *packing = &reply_pack->packing;
    const bool is_begun = packing->count && strcmp(reply_pack->address, reply->address) == 0 &&
                          pack_may_hold(packing->parts[0], reply->message);
    if (!is_begun || !packing_add(packing, reply->message)) {
        if (is_begun)
            try_full_pack(consumer);
        publish_then_ack_flush(consumer);
        text_format(reply_pack->address, sizeof reply_pack->address, "%s", reply->address);
        packing_init(packing, size_limit_safe_size(&connection_of(consumer)->size_limit));
        if (!packing_add(packing, reply->message))
            return false;
    }
    warren_message_ref(reply->message);
    struct loop *loop = connection_of(consumer)->loop;
    if (!may_linger)
        loop_defer(loop, &outgoing->flush);
    else if (!timer_is_set(&outgoing->linger))
        timer_set(&loop->timers, &outgoing->linger, clock_after_ms(PACK_LINGER_MS));
    return true;
}

static void reply_on_own_channel(struct consumer *consumer, struct receipt *receipt,
                                 const struct reply *reply) {
    const bool is_acked =
        receipt->is_held && !receipt->is_packed && reply_address_is_direct(reply->address);
    if (is_acked)
        channel_ack_ahead(&consumer->channel, receipt->tag);
    warren_error error;
    /* Only a caller that sent a pack is known to be able to read one. */
    if ((receipt->is_packed && add_to_pack(consumer, reply, receipt->is_held)) ||
        publish(consumer, reply->address, reply->message, &error)) {
        consumer_settle(consumer, receipt, SETTLE_ACK);
        return;
    }
    if (is_acked)
        consumer_settle(consumer, receipt, SETTLE_ACK);
    consumer->events->reply_refused(reply, receipt->is_held ? receipt : NULL, &error);
}

/* ---- Replies that wait for a confirm ---- */

/* A reply that the broker refuses on the consumer's channel brings back every request there, and
 * does not say which was to blame. */
static bool may_be_refused(const struct consumer *consumer, const struct receipt *receipt,
                           const struct reply *reply) {
    const struct size_limit *limit = &connection_of(consumer)->size_limit;
    const instant refused_at = consumer->outgoing.refused_at;
    if (reply_has_exchange(reply) || reply->is_mandatory ||
        size_limit_is_untried(limit, reply->message->size) ||
        size_limit_refuses(limit, reply->message->size) ||
        user_id_is_untried(&connection_of(consumer)->user_id, reply->message))
        return true;
    /* A direct reply that closes the connection is acknowledged ahead, and so is sent only once. */
    if (!refused_at ||
        (consumer->outgoing.lost_connection && reply_address_is_direct(reply->address)))
        return false;
    return receipt->may_follow_crash || clock_now() < clock_add_ms(refused_at, CONFIRMING_MS);
}

void publish_then_ack_reply(struct consumer *consumer, struct receipt *receipt,
                            const struct reply *reply) {
    if (consumer->is_closed)
        return;
    const bool is_apart = consumer->outgoing.pool->connection != connection_of(consumer);
    /* The end of a stream follows its parts, or the request could be acknowledged without them. */
    const bool must_follow = consumer->outgoing.replies_without_ack && receipt->is_held;
    if (!is_apart && !must_follow && !may_be_refused(consumer, receipt, reply)) {
        reply_on_own_channel(consumer, receipt, reply);
        return;
    }
    /* This reply may be what lost the connection, and so brought the request back. */
    if (!is_apart && receipt->is_held && receipt->may_follow_crash && !receipt->is_packed &&
        reply_address_is_direct(reply->address)) {
        channel_ack_ahead(&consumer->channel, receipt->tag);
        consumer_settle(consumer, receipt, SETTLE_ACK);
    }
    if (!confirmed_publish_reply(consumer, receipt, reply))
        consumer_settle(consumer, receipt, SETTLE_REQUEUE);
}

void publish_then_ack_note_end(struct consumer *consumer, const warren_error *error, bool is_lost) {
    uint64_t timeout_ms = 0;
    if (!error || !consumer->channel.published ||
        (is_lost ? !broker_error_is_connection_error(error)
                 : broker_error_read_timeout(error, &timeout_ms)))
        return;
    consumer->outgoing.refused_at = clock_now();
    consumer->outgoing.lost_connection = is_lost;
}

void publish_then_ack_init(struct publish_then_ack *outgoing) {
    *outgoing =
        (struct publish_then_ack){.flush.run = on_end_of_turn, .linger.expired = on_lingered};
}

void publish_then_ack_close(struct consumer *consumer) {
    struct publish_then_ack *outgoing = &consumer->outgoing;
    publish_then_ack_flush(consumer);
    deferred_cancel(&outgoing->flush);
    free(outgoing->reply_pack);
    outgoing->reply_pack = NULL;
    confirmed_publishes_close(consumer);
}
