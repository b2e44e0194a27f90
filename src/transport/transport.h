/* The interface to a broker, real or in memory. A transport is one connection, from its first
 * attempt to its end; connecting again makes a new one. Its loop's thread owns it.
 *
 * The rules, which tests/transport/conformance_test.c holds every transport to:
 * - No operation blocks, and no event is raised from inside an operation.
 * - An event's handler may call any operation but `destroy`.
 * - Operations take effect at the broker in the order that they were made on a channel.
 * - Arguments are borrowed for the length of a call, in both directions. Messages are sealed, and
 *   code that keeps one takes a reference.
 * - An operation on a channel that the broker has just closed is dropped, and
 *   on_channel_closed follows.
 * - on_closed comes exactly once, unless `destroy` comes first, and nothing follows it. It ends
 *   every channel with no further event: their unsettled deliveries go back to their queues, and
 *   their unconfirmed messages have an unknown fate. Running out of memory ends the connection
 *   too.
 */
#ifndef TRANSPORT_TRANSPORT_H
#define TRANSPORT_TRANSPORT_H

#include "core/log.h"
#include "core/loop.h"
#include "core/message.h"
#include "transport/address.h"
#include "transport/broker_version.h"
#include "transport/command.h"

/* How RabbitMQ's reason starts when it closes a channel for its consumer_timeout. */
#define CONSUMER_TIMEOUT_REASON "PRECONDITION_FAILED - delivery acknowledgement on channel"

/* The caller chooses it, from 1 to `channel_max`. It can be reused after on_channel_closed. */
typedef uint16_t channel_number;

/* The most commands of one channel that may wait for their answers. */
enum { TRANSPORT_MOST_COMMANDS = 128 };

enum settlement {
    SETTLE_ACK,
    SETTLE_ACK_THROUGH, /* This delivery, and every earlier one that is unsettled. */
    SETTLE_HAND_BACK,   /* Requeues a delivery that no handler saw (basic.nack). */
    SETTLE_REQUEUE,     /* Requeues a failed attempt (basic.reject), which a broker may count. */
    SETTLE_REJECT,      /* Drops it, or dead-letters it if its queue is set up for that. */
    SETTLE_LEAVE,       /* Leaves it unacknowledged. A transport is never given this. */
};

struct route {
    const char *exchange; /* "" is the default exchange, where the key is a queue's name. */
    const char *key;
};

struct arrival {
    struct route route;
    warren_message *message; /* Has a fault set if it could not be fully decoded. */
    uint64_t tag;            /* Counts from 1 on each channel. */
    bool redelivered;
    /* `route` was restored from a copy's headers, and the broker knows it by another key. */
    bool is_rerouted;
};

struct transport_events {
    void (*on_connected)(void *owner);
    /* `error` names the cause: WARREN_UNREACHABLE, or WARREN_DENIED for a refused login, vhost or
     * certificate. It is NULL after a `close` that the broker acknowledged. */
    void (*on_closed)(void *owner, const warren_error *error);
    /* The broker has blocked the connection for `reason`, or unblocked it if `reason` is NULL. */
    void (*on_blocked)(void *owner, const char *reason);
    /* is_congested was true and no longer is. */
    void (*on_drained)(void *owner);

    void (*on_channel_opened)(void *owner, channel_number channel);
    /*
     * Called once for each open_channel. `error` is NULL after close_channel. Otherwise it has the
     * broker's text, and the kind WARREN_DENIED (403), WARREN_NOT_FOUND (404), WARREN_FULL (a limit
     * on queues or exchanges) or WARREN_CONFLICT (405, which is retryable, or 406). A command that
     * fails causes this event instead of on_answer. So does one whose arguments cannot be sent,
     * with WARREN_INVALID or WARREN_TOO_LARGE.
     */
    void (*on_channel_closed)(void *owner, channel_number channel, const warren_error *error);
    void (*on_answer)(void *owner, channel_number channel, const struct answer *answer);
    void (*on_delivery)(void *owner, channel_number channel, const struct arrival *arrival);
    /* The broker ended the channel's consumer, as it does when the queue is deleted. */
    void (*on_cancelled)(void *owner, channel_number channel);
    /* Confirms or nacks publish number `sequence`, and with `through` all earlier ones too. */
    void (*on_confirm)(void *owner, channel_number channel, uint64_t sequence, bool through,
                       bool accepted);
    /* A mandatory message reached no queue. Its confirm follows. */
    void (*on_return)(void *owner, channel_number channel, struct route route,
                      warren_message *message);
};

struct transport;

/* Except for `close` and `destroy`, call these only between on_connected and on_closed. */
struct transport_operations {
    void (*open_channel)(struct transport *transport, channel_number channel);
    /* Allowed after on_channel_opened. The channel's only later event is on_channel_closed. */
    void (*close_channel)(struct transport *transport, channel_number channel);
    /* Answers come in order, and a refusal drops the commands behind it. COMMAND_CONSUME and
     * COMMAND_CANCEL go alone; of the others, TRANSPORT_MOST_COMMANDS may be unanswered. */
    void (*command)(struct transport *transport, channel_number channel,
                    const struct command *command);
    /*
     * Returns false if this connection cannot carry the message. Then nothing is sent, and no
     * confirm sequence number is used.
     */
    bool (*publish)(struct transport *transport, channel_number channel, struct route route,
                    warren_message *message, bool mandatory, warren_error *error);
    void (*settle)(struct transport *transport, channel_number channel, uint64_t tag,
                   enum settlement settlement);
    /* Whether so much output is pending that senders should wait for on_drained if they can. */
    bool (*is_congested)(struct transport *transport);
    /* Sends pending output and closes the connection cleanly. The caller must set a deadline. */
    void (*close)(struct transport *transport);
    /* Frees the transport at once, in any state. To the broker it is a lost connection. */
    void (*destroy)(struct transport *transport);
};

/* The first field of each implementation. */
struct transport {
    const struct transport_operations *operations;
    channel_number channel_max;   /* Known from on_connected. */
    struct broker_version broker; /* Likewise. */
    /* During on_channel_closed: the cause is the oldest unanswered command, and not a publish, a
     * settlement or a timeout. */
    bool refused_command;
};

/* `loop`, `address`, `events` and `log` outlive the transport. */
struct transport_setup {
    struct loop *loop;
    const struct address *address;
    const char *connection_name; /* May be NULL. */
    unsigned connect_timeout_ms; /* From reading the credentials to the end of the login. */
    const struct transport_events *events;
    void *owner;
    struct log *log;      /* May be NULL. */
    size_t max_body_size; /* A larger body that arrives is spooled to a file. 0 is no limit. */
    bool is_reconnect;    /* Nobody waits for this attempt's error, so the log must tell. */
};

/*
 * Starts connecting with the transport for the address's scheme. Returns NULL only if memory or
 * another resource runs out.
 */
struct transport *transport_open(const struct transport_setup *setup, warren_error *error);

/*
 * A mem:// broker is freed with its last connection. An anchor is a reference that keeps the broker
 * and its queues alive while a lost connection is being restored. Take it while connected. For
 * other schemes it is NULL, which transport_drop_anchor accepts.
 */
struct mem_broker *transport_anchor(const struct address *address);
void transport_drop_anchor(struct mem_broker *anchor);

#endif
