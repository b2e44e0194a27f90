/* The broker's primitives behind one interface. A transport is one connection, from its first
 * attempt to its end; connecting again makes a new one. Its loop's thread owns it.
 *
 * The rules, which tests/transport/conformance_test.c holds every transport to:
 * - No operation blocks, and no event is raised from inside an operation.
 * - An event's handler may call any operation but `destroy`.
 * - Operations take effect at the broker in the order that they were made on a channel.
 * - Arguments are borrowed for the length of a call, in both directions. Messages are sealed, and
 *   whoever keeps one takes a reference.
 * - An operation on a channel that the broker has just closed is dropped, and
 *   on_channel_closed follows.
 * - on_closed comes exactly once, unless `destroy` comes first, and nothing follows it. It ends
 *   every channel without a word: their unsettled deliveries go back to their queues, and their
 *   unconfirmed messages have an unknown fate. Running out of memory ends the connection too.
 */
#ifndef TRANSPORT_TRANSPORT_H
#define TRANSPORT_TRANSPORT_H

#include "core/loop.h"
#include "core/message.h"
#include "transport/address.h"
#include "transport/command.h"

/* From 1 to `channel_max`, chosen by the caller, and free again after on_channel_closed. */
typedef uint16_t channel_number;

enum settlement {
    SETTLE_ACK,
    SETTLE_ACK_THROUGH, /* This delivery, and every earlier one that is unsettled. */
    SETTLE_HAND_BACK,   /* Requeues one that was never tried (basic.nack). */
    SETTLE_REQUEUE,     /* Requeues one that was tried (basic.reject), which a broker may count. */
    SETTLE_REJECT,      /* Drops it, or dead-letters it if its queue says so. */
};

struct route {
    const char *exchange; /* "" is the default exchange, where the key is a queue's name. */
    const char *key;
};

struct arrival {
    struct route route;
    warren_message *message; /* Has a fault if it could not be decoded whole. */
    uint64_t tag;            /* Counts from 1 on each channel. */
    bool redelivered;
};

struct transport_events {
    void (*on_connected)(void *owner);
    /* `error` names the cause: WARREN_UNREACHABLE, or WARREN_DENIED for a refused login, vhost or
     * certificate. It is NULL after a `close` that the broker acknowledged. */
    void (*on_closed)(void *owner, const warren_error *error);
    /* The broker stopped reading for `reason`, or with NULL has resumed. */
    void (*on_blocked)(void *owner, const char *reason);
    /* is_congested was true and no longer is. */
    void (*on_drained)(void *owner);

    void (*on_channel_opened)(void *owner, channel_number channel);
    /* Once for each open_channel. `error` is NULL after close_channel, else the broker's words:
     * WARREN_DENIED (403), WARREN_NOT_FOUND (404) or WARREN_CONFLICT (405, which is retryable, and
     * 406). A command that fails gets this in place of an answer. */
    void (*on_channel_closed)(void *owner, channel_number channel, const warren_error *error);
    void (*on_answer)(void *owner, channel_number channel, const struct answer *answer);
    void (*on_delivery)(void *owner, channel_number channel, const struct arrival *arrival);
    /* The broker ended the channel's consumer, as it does when the queue is deleted. */
    void (*on_cancelled)(void *owner, channel_number channel);
    /* For publish number `sequence`, and with `through` for all unconfirmed ones before it. */
    void (*on_confirm)(void *owner, channel_number channel, uint64_t sequence, bool through,
                       bool accepted);
    /* A mandatory message reached no queue. Its confirm follows. */
    void (*on_return)(void *owner, channel_number channel, struct route route,
                      warren_message *message);
};

struct transport;

/* All but `close` and `destroy` are for the time between on_connected and on_closed. */
struct transport_operations {
    void (*open_channel)(struct transport *transport, channel_number channel);
    /* After on_channel_opened. No event but on_channel_closed follows on that channel. */
    void (*close_channel)(struct transport *transport, channel_number channel);
    /* One at a time on a channel: the next waits for on_answer. */
    void (*command)(struct transport *transport, channel_number channel,
                    const struct command *command);
    /* False, with nothing sent or counted, for a message that this connection cannot carry. */
    bool (*publish)(struct transport *transport, channel_number channel, struct route route,
                    warren_message *message, bool mandatory, warren_error *error);
    void (*settle)(struct transport *transport, channel_number channel, uint64_t tag,
                   enum settlement settlement);
    /* Whether so much waits to be written that a sender with a choice should hold back. */
    bool (*is_congested)(struct transport *transport);
    /* Sends what waits and takes leave of the broker. Has no deadline of its own. */
    void (*close)(struct transport *transport);
    /* Frees it at once, in any state, as a cut cable would end it. */
    void (*destroy)(struct transport *transport);
};

/* The first field of each implementation. */
struct transport {
    const struct transport_operations *operations;
    channel_number channel_max; /* Known from on_connected. */
};

/* `loop`, `address` and `events` outlive the transport. */
struct transport_setup {
    struct loop *loop;
    const struct address *address;
    const char *connection_name; /* May be NULL. */
    unsigned connect_timeout_ms; /* From the name lookup to the end of the login. */
    const struct transport_events *events;
    void *owner;
};

/* Starts connecting with the transport that the address names. NULL only without resources. */
struct transport *transport_open(const struct transport_setup *setup, warren_error *error);

/* A mem:// broker ends with its last connection. An anchor keeps it, queues and all, for one that
 * is lost and will be back. Take it while connected. NULL, which may be dropped, for any other. */
struct mem_broker *transport_anchor(const struct address *address);
void transport_drop_anchor(struct mem_broker *anchor);

#endif
