/* What a consumer publishes before it acknowledges a delivery. The I/O thread owns it. */
#include "channel/publish_then_ack.h"

#include "channel/consumer.h"
#include "channel/reply_address.h"
#include "core/container.h"

#include <stdlib.h>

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
static void publish(struct consumer *consumer, const char *address, warren_message *reply) {
    warren_error error;
    if (consumer->channel.is_open &&
        !channel_publish(&consumer->channel, (struct route){"", address}, reply, false, &error))
        publish_then_ack_report_lost_reply(consumer, &error);
}

void publish_then_ack_flush(struct consumer *consumer) {
    struct reply_pack *reply_pack = consumer->outgoing.reply_pack;
    if (!reply_pack || !reply_pack->packing.count)
        return;
    struct packing *packing = &reply_pack->packing;
    warren_message *pack = packing->count > 1 ? pack_new(packing) : NULL;
    if (pack)
        publish(consumer, reply_pack->address, pack);
    for (size_t i = 0; i < packing->count; i++) {
        if (!pack)
            publish(consumer, reply_pack->address, packing->parts[i]);
        warren_message_release(packing->parts[i]);
    }
    warren_message_release(pack);
    packing->count = packing->size = 0;
}

static void on_end_of_turn(struct deferred_call *deferred) {
    publish_then_ack_flush(CONTAINER_OF(deferred, struct consumer, outgoing.flush));
}

static bool add_to_pack(struct consumer *consumer, const char *address, warren_message *reply) {
    struct publish_then_ack *outgoing = &consumer->outgoing;
    if (!outgoing->reply_pack && !(outgoing->reply_pack = calloc(1, sizeof *outgoing->reply_pack)))
        return false;
    struct reply_pack *reply_pack = outgoing->reply_pack;
    if (strcmp(reply_pack->address, address) != 0 || !packing_add(&reply_pack->packing, reply)) {
        publish_then_ack_flush(consumer);
        text_format(reply_pack->address, sizeof reply_pack->address, "%s", address);
        if (!packing_add(&reply_pack->packing, reply))
            return false;
    }
    warren_message_ref(reply);
    loop_defer(connection_of(consumer)->loop, &outgoing->flush);
    return true;
}

void publish_then_ack_reply(struct consumer *consumer, struct receipt *receipt, const char *address,
                            warren_message *reply) {
    if (consumer->is_closed)
        return;
    if (consumer->outgoing.pool->connection != connection_of(consumer)) {
        const enum confirmed_publish_kind kind =
            receipt->is_packed ? CONFIRMED_PUBLISH_PACKED_REPLY : CONFIRMED_PUBLISH_REPLY;
        if (!confirmed_publish_run(consumer, kind, NULL, receipt, address, reply))
            consumer_settle(consumer, receipt, SETTLE_REQUEUE);
        return;
    }
    if (receipt->is_held && !receipt->is_packed && reply_address_is_direct(address))
        channel_ack_ahead(&consumer->channel, receipt->tag);
    /* Only a caller that sent a pack is known to be able to read one. */
    if (!receipt->is_packed || !add_to_pack(consumer, address, reply))
        publish(consumer, address, reply);
    consumer_settle(consumer, receipt, SETTLE_ACK);
}

void publish_then_ack_init(struct publish_then_ack *outgoing) {
    *outgoing = (struct publish_then_ack){.flush.run = on_end_of_turn};
}

void publish_then_ack_close(struct consumer *consumer) {
    struct publish_then_ack *outgoing = &consumer->outgoing;
    publish_then_ack_flush(consumer);
    deferred_cancel(&outgoing->flush);
    free(outgoing->reply_pack);
    outgoing->reply_pack = NULL;
    confirmed_publishes_close(consumer);
}
