/* The protocol state of one AMQP channel. The loop's thread owns it. */
#ifndef TRANSPORT_AMQP_WIRE_CHANNEL_H
#define TRANSPORT_AMQP_WIRE_CHANNEL_H

#include "core/spool.h"
#include "transport/amqp/connection.h"

/* A message that is arriving: a method, then a header frame, then body frames. */
struct incoming {
    enum {
        INCOMING_NOTHING,
        INCOMING_DELIVERY,
        INCOMING_GET,   /* The delivery that answers a basic.get. */
        INCOMING_STRAY, /* A delivery that arrived after basic.cancel-ok. */
        INCOMING_RETURN,
    } kind;
    struct arrival arrival; /* Its message is NULL until the header has come. */
    size_t filled;
    struct spool spool; /* Open while a body that is over the limit arrives. */
    char exchange[NAME_SIZE];
    char key[NAME_SIZE];
};

struct wire_channel {
    struct connection *connection;
    channel_number number;
    bool closing;
    bool owes_close_ok; /* The broker's channel.close has crossed ours. */
    bool has_had_delivery;
    const warren_error *refusal; /* Why a command could not be sent. It ends the channel. */
    amqp_method_number_t expected_replies[TRANSPORT_MOST_COMMANDS]; /* A ring buffer. */
    unsigned first_expected;
    unsigned expected_count;
    uint32_t consumers;                     /* Counts consumers, to give each a new tag. */
    char consumer_tag[sizeof "4294967295"]; /* Empty while there is no consumer. */
    bool has_replaced; /* Deliveries may still come for the consumers before this one. */
    bool reads_stream;
    struct incoming incoming;
};

static inline amqp_method_number_t wire_reply_to(amqp_method_number_t request) {
    return request == AMQP_EXCHANGE_UNBIND_METHOD ? AMQP_EXCHANGE_UNBIND_OK_METHOD : request + 1;
}

/* Returns NULL unless both the connection and the channel are open. */
static inline struct wire_channel *wire_channel_find(const struct connection *connection,
                                                     channel_number number) {
    return connection->stage == STAGE_OPEN && number <= connection->transport.channel_max
               ? connection->channels[number]
               : NULL;
}

void wire_channel_free(struct wire_channel *channel);

/* Either of these may free the channel. */
void wire_channel_receive_method(struct wire_channel *channel, amqp_method_number_t method,
                                 struct cursor arguments);
void wire_channel_receive_content(struct wire_channel *channel, const struct frame *frame);

/* For a body frame of `size` bytes that has only begun to arrive. Returns where its payload
 * belongs, or NULL if it must come whole. wire_channel_end_body_frame follows once the payload is
 * there. */
char *wire_channel_begin_body_frame(struct wire_channel *channel, size_t size);
void wire_channel_end_body_frame(struct wire_channel *channel);

#endif
