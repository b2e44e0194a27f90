/* Carries messages between nodes while their control threads are busy. Each node has one exclusive
 * queue, which is bound by key to the direct exchange SPACE.control. The I/O thread owns the bus.
 *
 * No message is confirmed or sent again. The queue is deleted with its connection, so a node that
 * is disconnected misses what is sent meanwhile. */
#ifndef ENDPOINTS_CONTROL_CONTROL_BUS_H
#define ENDPOINTS_CONTROL_CONTROL_BUS_H

#include "channel/node.h"

struct control_bus;

/* Embed it, zero it and fill in the callbacks. Several subscriptions may share a key. */
struct subscription {
    /* The arrival is borrowed, and its message may have a fault. This callback may unsubscribe any
     * subscription. */
    void (*received)(struct subscription *subscription, const struct arrival *arrival);
    /* Optional. Runs once, when the broker has bound the key or has refused to. A refusal is logged
     * and retried. It may run inside control_bus_subscribe, and must not unsubscribe. */
    void (*connected)(struct subscription *subscription);
    struct binding *binding; /* NULL unless it is subscribed. */
    bool is_connected;
    TAILQ_ENTRY(subscription) link;
};

/* Returns the node's bus, which lasts as long as the node's memory. Any thread may call this, but
 * not while it creates another of the node's attachments. */
struct control_bus *control_bus_of(warren_node *node, warren_error *error);

/* Any thread. Both give the command that declares SPACE.control. The second needs no bus. */
const struct command *control_bus_declaration(const struct control_bus *bus);
bool control_bus_describe_exchange(struct command *declaration, const warren_node *node,
                                   warren_error *error);

/* Any thread. Whether the broker has the queue, and the bindings of the connected subscriptions. */
bool control_bus_is_ready(const struct control_bus *bus);

/* Any thread. Whether the user lacked a permission for those at the latest attempt. */
bool control_bus_is_denied(const struct control_bus *bus);

/* The subscription receives every message that is sent with `key`, also after a reconnect, until it
 * is unsubscribed. The key is copied. */
bool control_bus_subscribe(struct control_bus *bus, struct subscription *subscription,
                           const char *key, warren_error *error);

/* Does nothing if it is not subscribed. */
void control_bus_unsubscribe(struct subscription *subscription);

/* Whether `message` is a notice of that kind, such as NOTICE_CANCEL. */
bool control_bus_is_notice(const warren_message *message, const char *kind);

/* The next two take `message` and seal it. While the bus is not ready, it queues a bounded number
 * of messages. A node that closes while it is connected sends those first. */

/* Sends to every subscription of `key`, on any node. */
void control_bus_send(struct control_bus *bus, const char *key, warren_message *message);

/* Sends to the reply_to of `request`, with its correlation_id. Does nothing without a valid one. */
void control_bus_reply(struct control_bus *bus, const warren_message *request,
                       warren_message *message);

#endif
