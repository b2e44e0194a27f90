/* An AMQP channel: its state, its number and its acknowledgements. The I/O thread owns it. None of
 * these functions raises an event before it returns. */
#ifndef CHANNEL_CHANNEL_H
#define CHANNEL_CHANNEL_H

#include "channel/channel_state.h"
#include "channel/fatal_declarations.h"
#include "transport/transport.h"

struct channel;
struct channel_claim;
struct connection;

enum channel_kind {
    CHANNEL_SENDING,   /* Belongs to the pool, and is in confirm mode. */
    CHANNEL_RECEIVING, /* Belongs to a consumer. It also carries replies, ahead of their acks. */
};

struct channel_events {
    void (*opened)(struct channel *channel);
    /* The channel is now closed or recovering. The owner may free a closed one. `error` is NULL if
     * the owner asked for the close. */
    void (*ended)(struct channel *channel, const warren_error *error);
    void (*answered)(struct channel *channel, const struct answer *answer);
    /* For a receiving channel. The delivery is unsettled from now on. */
    void (*delivered)(struct channel *channel, const struct arrival *arrival);
    void (*cancelled)(struct channel *channel);
    /* For a sending channel. */
    void (*confirmed)(struct channel *channel, uint64_t sequence, bool through, bool accepted);
    void (*returned)(struct channel *channel, struct route route, warren_message *message);
};

struct channel {
    struct connection *connection;
    const struct channel_events *events;
    enum channel_kind kind;
    struct channel_claim *claim; /* Optional. Set it before channel_open. */
    enum channel_state state;
    channel_number number;       /* 0 unless it is open, opening or closing at the broker. */
    bool was_accepted;           /* From open-ok until it has ended. */
    bool is_open;                /* From open-ok until we send close. */
    unsigned unanswered;         /* Commands that wait for their answers. */
    bool refused_command;        /* During `ended`: the oldest of those was the cause. */
    const warren_error *refusal; /* Of channel_refuse, or NULL. */
    bool is_restoring;           /* From a reconnect until it first has no command outstanding. */
    uint64_t published;          /* The sequence number of the latest message. */
    size_t unsettled;
    uint64_t ack_through; /* The tag for the next cumulative ack, or 0. */
    uint64_t acked_ahead; /* A tag that channel_ack_ahead has already acked, or 0. */
    unsigned ack_count;   /* How many deliveries `ack_through` covers. */
    bool delays_acks;     /* Batches acks for longer. Set it if a redelivery is harmless. */
    struct deferred_call send_acks;
    struct timer ack_timer;
    TAILQ_ENTRY(channel) link; /* Among those that wait to be opened. */
    /* A ring of the latest commands. 0 stands for one whose refusal the broker can surely send. */
    command_digest commands[TRANSPORT_MOST_COMMANDS];
    unsigned command_count;
};

void channel_init(struct channel *channel, struct connection *connection, enum channel_kind kind,
                  const struct channel_events *events);

/* Opens the channel now, or as soon as there is a connection with room for it. If the broker's
 * limit leaves none, one without a claim fails with WARREN_FULL, here or through `ended`. */
bool channel_open(struct channel *channel, warren_error *error);

/* Opens a channel again from inside `ended`, to go on with the same work. If the connection is
 * still restoring, it waits for that work too. */
bool channel_reopen(struct channel *channel, warren_error *error);

/* Closes the channel once its deliveries are settled. `ended` follows, unless the channel is
 * already closed when this returns. */
void channel_close(struct channel *channel);

/* Like channel_close, but does not wait. The broker requeues the unsettled deliveries. */
void channel_abort(struct channel *channel);

/* Takes the place of a command that the broker would refuse. Later commands are ignored, and once
 * the earlier ones are answered the channel ends with `refusal`. Returns false if it is already
 * ending. */
bool channel_refuse(struct channel *channel, const warren_error *refusal);

bool channel_command(struct channel *channel, const struct command *command, warren_error *error);
bool channel_publish(struct channel *channel, struct route route, warren_message *message,
                     bool mandatory, warren_error *error);

/* Acks with `is_oldest` are combined into one cumulative ack at the end of the loop's turn. */
bool channel_settle(struct channel *channel, uint64_t tag, enum settlement settlement,
                    bool is_oldest, warren_error *error);

/* Requeues a delivery that was settled with SETTLE_LEAVE. */
void channel_hand_back_left(struct channel *channel, uint64_t tag);

/* Sends an ack now, ahead of what is published next. Settle the delivery in the same turn. */
void channel_ack_ahead(struct channel *channel, uint64_t tag);

/* The connection passes the transport's events to these. */
void channel_on_opened(struct channel *channel);
void channel_on_answer(struct channel *channel, const struct answer *answer);
void channel_on_delivery(struct channel *channel, const struct arrival *arrival);
void channel_on_ended(struct channel *channel, enum channel_action how, const warren_error *error);

#endif
