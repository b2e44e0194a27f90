/* Sends messages into the delay ladder, and first declares the parts of it that they need. It has a
 * send queue of its own, so its owner's other messages neither wait for it nor fail with it. The
 * I/O thread owns it. */
#ifndef ENDPOINTS_SEND_DELAY_SENDER_H
#define ENDPOINTS_SEND_DELAY_SENDER_H

#include "channel/node.h"
#include "channel/send_queue.h"
#include "endpoints/send/delay_ladder.h"
#include "endpoints/send/delay_message.h"

struct delay_sender;

/* Zero it and fill in the first five fields, which must stay valid until `done`. */
struct delayed_send {
    warren_message *message; /* Sealed. */
    struct delay_destination destination;
    struct due_time due;
    /* Called once, unless the send was withdrawn. It may free the send. */
    void (*done)(struct delayed_send *delayed, const warren_error *error);
    void *owner;
    struct delay_sender *sender;
    struct send send;       /* Its message is the latest copy for the ladder. */
    struct send_list *list; /* That it waits in, or NULL in the send queue. */
    uint64_t generation;    /* Of the connection that confirmed it. */
    unsigned misses;        /* How often a part of the ladder was gone. */
    unsigned nacks;
};

/* Returns a new sender, or NULL if out of memory. `declaration` may be NULL. Otherwise it declares
 * the destination of all the messages, and outlives the sender. */
struct delay_sender *delay_sender_open(warren_node *node, const struct command *declaration);

/* Fails every send, as send_queue_close does. `sender` may be NULL. */
void delay_sender_close(struct delay_sender *sender);

void delay_sender_add(struct delay_sender *sender, struct delayed_send *delayed);

/* These two are as in send_queue.h. */
bool delayed_send_withdraw(struct delayed_send *delayed);
bool delayed_send_explain_delay(const struct delayed_send *delayed, warren_error *error);

#endif
