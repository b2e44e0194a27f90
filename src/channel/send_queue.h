/* One sender's messages on their way to the broker: in order, on one pooled channel at a time, and
 * sent again if the connection is lost before their confirm. The I/O thread owns it. */
#ifndef CHANNEL_SEND_QUEUE_H
#define CHANNEL_SEND_QUEUE_H

#include "channel/command_batch.h"

/* Embedded in the operation. Zero it and fill in the first four, which stay valid until `done`. */
struct send {
    struct route route;
    warren_message *message;
    bool mandatory; /* If no queue takes it, it fails with WARREN_NOT_FOUND. */
    /* Once, unless it was withdrawn. It may free the send, add to the send queue and withdraw from
     * it.
     */
    void (*done)(struct send *send, const warren_error *error);
    bool was_published; /* At some time, so the broker may have it. */
    bool was_lost;      /* With an earlier connection, so no refusal rules out that it arrived. */
    bool was_returned;
    bool is_given_up;
    uint64_t sequence; /* On the present channel, or 0 while it waits. */
    TAILQ_ENTRY(send) link;
};

TAILQ_HEAD(send_list, send);

struct send_queue {
    struct lease lease;
    struct connection_observer observer;
    struct deferred_call pump;
    struct send_list waiting;
    struct send_list unconfirmed;
    struct send *last_returned; /* Returns come in order, so the next one is after this. */
    bool has_used_lease;
    /* Optional, and set by the owner. It runs before the first message on each new connection, and
     * again after a channel error. */
    const struct command *declaration;
    uint64_t declared_for; /* The connection's generation when it last ran, or 0. */
    bool is_declaring;
    struct command_batch declaring;
    unsigned pack_limit; /* Set by the owner: the most messages that travel as one, or 0. */
};

void send_queue_open(struct send_queue *send_queue, struct pool *pool);

/* Completes every send: as WARREN_UNCERTAIN if it was published, else as WARREN_CLOSED. */
void send_queue_close(struct send_queue *send_queue);

void send_queue_add(struct send_queue *send_queue, struct send *send);

/* Runs the declaration again before the next message. */
void send_queue_declare_again(struct send_queue *send_queue);

/* Nobody waits for this send any more. True if that took it out of the send queue. Otherwise it is
 * with the broker: it will not be sent again, and `done` still follows. */
bool send_queue_withdraw(struct send_queue *send_queue, struct send *send);

/* Reports what is known of a send whose time is up. */
bool send_queue_explain_delay(const struct send_queue *send_queue, const struct send *send,
                              warren_error *error);

#endif
