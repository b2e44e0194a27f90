/* One path to the broker: its state, its number, and its acknowledgements. The I/O thread owns it.
 * No event is raised from inside one of these functions. */
#ifndef CHANNEL_CHANNEL_H
#define CHANNEL_CHANNEL_H

#include "channel/channel_state.h"
#include "transport/transport.h"

struct channel;
struct connection;

enum channel_kind {
    CHANNEL_SENDING,   /* Pooled, and confirms what it publishes. */
    CHANNEL_RECEIVING, /* A consumer's own. It also carries replies, ahead of their acks. */
};

struct channel_events {
    void (*opened)(struct channel *channel);
    /* It is now closed or recovering, and may be freed once it is closed. `error` is NULL if the
     * broker closed it on request. */
    void (*ended)(struct channel *channel, const warren_error *error);
    void (*answered)(struct channel *channel, const struct answer *answer);
    /* The receiving kind. A delivery counts as unsettled from here. */
    void (*delivered)(struct channel *channel, const struct arrival *arrival);
    void (*cancelled)(struct channel *channel);
    /* The sending kind. */
    void (*confirmed)(struct channel *channel, uint64_t sequence, bool through, bool accepted);
    void (*returned)(struct channel *channel, struct route route, warren_message *message);
};

struct channel {
    struct connection *connection;
    const struct channel_events *events;
    enum channel_kind kind;
    enum channel_state state;
    channel_number number; /* 0 while the broker does not know it. */
    bool is_open;          /* From the broker's consent until we ask it to close. */
    bool is_asking;        /* A command waits for its answer. */
    bool is_restoring;     /* From a reconnect until it first has nothing more to ask. */
    uint64_t published;    /* The sequence number of the latest message. */
    size_t unsettled;
    uint64_t ack_through; /* The newest tag of a run of acks that has not been sent, or 0. */
    uint64_t acked_ahead; /* A tag whose ack has gone before its settlement, or 0. */
    unsigned ack_count;   /* The length of that run. */
    bool acks_at_leisure; /* Set by an owner for whom a redelivery is harmless. */
    struct deferred_call send_acks;
    struct timer ack_timer;
    TAILQ_ENTRY(channel) link; /* Among the connection's recovering channels. */
};

void channel_init(struct channel *channel, struct connection *connection, enum channel_kind kind,
                  const struct channel_events *events);

/* Opens it now, or when there is a connection. */
bool channel_open(struct channel *channel, warren_error *error);

/* Closes it once its deliveries are settled. `ended` follows, unless it is closed on return. */
void channel_close(struct channel *channel);

/* The same without waiting: the broker requeues what is unsettled. */
void channel_abort(struct channel *channel);

bool channel_command(struct channel *channel, const struct command *command, warren_error *error);
bool channel_publish(struct channel *channel, struct route route, warren_message *message,
                     bool mandatory, warren_error *error);

/* Acks of the oldest unsettled delivery are gathered, and go as one at the end of the turn. */
bool channel_settle(struct channel *channel, uint64_t tag, enum settlement settlement,
                    bool is_oldest, warren_error *error);

/* Sends an ack now, ahead of what is published next. Settle the delivery in the same turn. */
void channel_ack_ahead(struct channel *channel, uint64_t tag);

/* The connection passes the transport's events to these. */
void channel_on_opened(struct channel *channel);
void channel_on_delivery(struct channel *channel, const struct arrival *arrival);
void channel_on_ended(struct channel *channel, enum channel_action how, const warren_error *error);

#endif
