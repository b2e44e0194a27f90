/* How nodes reach each other past their control threads: one exclusive queue a node, bound by key
 * to the direct exchange SPACE.control. The I/O thread owns it.
 *
 * Nothing here is confirmed or sent again. The queue goes with its connection, so what is sent to a
 * node that is away is lost. */
#ifndef ENDPOINTS_CONTROL_CONTROL_BUS_H
#define ENDPOINTS_CONTROL_CONTROL_BUS_H

#include "channel/node.h"

struct control_bus;

/* Embedded in whoever listens. Zero it and fill in the first two. Lines may share a key. */
struct subscription {
    /* The arrival is borrowed, and its message may have a fault. This may hang up any subscription.
     */
    void (*received)(struct subscription *subscription, const struct arrival *arrival);
    /* Optional, once, and perhaps from inside control_bus_subscribe: the broker has bound the key,
     * or has refused for now, which is logged and tried again. It must not hang up. */
    void (*connected)(struct subscription *subscription);
    struct binding *binding; /* NULL unless it listens. */
    bool is_connected;
    TAILQ_ENTRY(subscription) link;
};

/* Any thread, but not while another of the node's attachments is being made. The node's one, which
 * lasts as long as the node's memory. */
struct control_bus *control_bus_of(warren_node *node, warren_error *error);

/* Any thread. The command that declares SPACE.control. The second needs no control bus. */
const struct command *control_bus_declaration(const struct control_bus *bus);
bool control_bus_describe_exchange(struct command *declaration, const warren_node *node,
                                   warren_error *error);

/* Any thread. Whether the broker has its queue, and the keys of the subscriptions that are
 * connected. */
bool control_bus_is_ready(const struct control_bus *bus);

/* From now until it hangs up, on this connection and later ones, `subscription` hears what is sent
 * with `key`, which is copied. */
bool control_bus_subscribe(struct control_bus *bus, struct subscription *subscription,
                           const char *key, warren_error *error);

/* Does nothing for a subscription that does not listen. */
void control_bus_unsubscribe(struct subscription *subscription);

/* Whether `message` is a notice of that kind, such as NOTICE_CANCEL. */
bool control_bus_is_notice(const warren_message *message, const char *kind);

/* Each of these takes `message` and seals it. While the control bus is not ready, a bounded number
 * of messages wait; a node that closes while it is connected sends them first. */

/* To every subscription that listens on `key`, on any node. */
void control_bus_send(struct control_bus *bus, const char *key, warren_message *message);

/* To the reply_to of `request`, if it has a sound one, with its correlation_id. */
void control_bus_reply(struct control_bus *bus, const warren_message *request,
                       warren_message *message);

#endif
