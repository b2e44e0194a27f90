/* One sender's messages on their way to the broker. They go in order, on one pooled channel at a
 * time. Those that are unconfirmed when the connection is lost are sent again. The I/O thread owns
 * it. */
#ifndef CHANNEL_SEND_QUEUE_H
#define CHANNEL_SEND_QUEUE_H

#include "channel/command_batch.h"

/* Embedded in the operation. Zero it and fill in the first four fields, which must stay valid until
 * `done`. */
struct send {
    struct route route;
    warren_message *message;
    bool mandatory; /* If no queue takes it, it fails with WARREN_NOT_FOUND. */
    /* Called once, unless the send was withdrawn. It may free the send, and add or withdraw others.
     */
    void (*done)(struct send *send, const warren_error *error);
    bool was_published; /* It was written at least once, so the broker may have it. */
    bool was_lost;      /* It was unconfirmed on a lost connection, so any failure is uncertain. */
    bool was_returned;
    bool never_resend; /* If the broker may have it. */
    bool is_withdrawn;
    bool met_error; /* It was in flight when the broker refused something, so it goes alone. */
    size_t published_size; /* Of its body, or of its pack's. */
    uint64_t
        sequence; /* Its publish sequence number on the current channel, or 0 while it waits. */
    TAILQ_ENTRY(send) link;
};

TAILQ_HEAD(send_list, send);

struct send_queue {
    struct lease lease;
    struct connection_observer observer;
    struct deferred_call advance;
    struct send_list waiting;
    struct send_list unconfirmed;
    struct send
        *last_returned; /* Returns arrive in order, so the search for the next starts here. */
    bool has_used_lease;
    bool awaits_confirms; /* The next message waits until none is unconfirmed. */
    /* Set by the owner, if duplicates are harmless. When the broker refuses one of several messages
     * and does not say which, they are sent again one by one. Otherwise they all fail. */
    bool finds_refused;
    /* Optional, and set by the owner. It runs before the first message on each new connection, and
     * again after a channel error. */
    const struct command *declaration;
    size_t more_declarations; /* That follow it in an array. */
    uint64_t declared_for;    /* The connection's generation when it last ran, or 0. */
    bool is_declaring;
    bool lost_exchange; /* The one that it declares was deleted, with its bindings. */
    struct command_batch declaring;
    /* Optional, and set by the owner. It runs each time that a send is about to be written, and may
     * replace its message and its route. If it returns false, the send fails. */
    bool (*before_publish)(struct send *send, warren_error *error);
    unsigned pack_limit; /* Set by the owner. The most messages in one pack, or 0 for no packing. */
    bool lets_packs_fill; /* Set by the owner. A pack may wait briefly for more messages. */
    bool has_lingered;    /* That wait is over. */
    struct timer linger;
    bool packs_show_headers; /* Set by the owner, if the exchange may route by headers. */
};

void send_queue_open(struct send_queue *send_queue, struct pool *pool);

/* Fails every send: with WARREN_UNCERTAIN if it was published, otherwise with WARREN_CLOSED. */
void send_queue_close(struct send_queue *send_queue);

void send_queue_add(struct send_queue *send_queue, struct send *send);

/* Runs the declaration again before the next message. */
void send_queue_declare_again(struct send_queue *send_queue);

/* Returns true if the send was still waiting, and is now removed. Otherwise the broker has it: it
 * will not be sent again, and `done` still follows. */
bool send_queue_withdraw(struct send_queue *send_queue, struct send *send);

/* Fills in the error for a send that has timed out. Returns false. */
bool send_queue_explain_delay(const struct send_queue *send_queue, const struct send *send,
                              warren_error *error);

#endif
