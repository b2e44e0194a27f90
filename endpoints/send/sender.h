/* What publishers and RPC clients share: a send queue, the counts of their operations, and a close
 * that completes every operation. The I/O thread owns the send queue. Any thread may use the rest.
 */
#ifndef ENDPOINTS_SEND_SENDER_H
#define ENDPOINTS_SEND_SENDER_H

#include "channel/send_queue.h"
#include "dispatch/process.h"
#include "endpoints/observe/meter.h"

struct sender;

/* Only `destroy` is required. */
struct sender_type {
    /* On the I/O thread, before the send queue closes. Ends the operations that are not in it. */
    void (*end_operations)(struct sender *sender);
    /* On the I/O thread, after the send queue has closed. */
    void (*closed)(struct sender *sender);
    /* On the control thread. An outcome that held `bytes` has left the backlog, and `left` remain.
     */
    void (*backlog_shrank)(struct sender *sender, size_t bytes, size_t left);
    void (*destroy)(struct sender *sender);
};

/* The outcomes that wait for their callbacks to start. They count against the endpoint's limits. */
struct backlog {
    atomic_size_t count;
    atomic_size_t bytes; /* Of failed publications, which their callbacks get back. */
};

/* Embedded in the endpoint. */
struct sender {
    struct refcount refs;
    const struct sender_type *type;
    struct handle handle;
    warren_process *process;
    warren_node *node;
    /* These five are optional, and set before sender_open. See send_queue.h for the first four. */
    const struct command *declaration;
    unsigned pack_limit;
    bool lets_packs_fill;
    bool packs_show_headers;
    bool finds_refused;
    struct meter *meter;
    struct wait_group *flushed;   /* Optional. The operations that a close waits for. */
    struct wait_group operations; /* From acceptance until the I/O thread has the outcome. */
    struct wait_group callbacks;  /* From acceptance until the callback has returned. */
    struct backlog backlog;

    struct work start;
    struct send_queue send_queue;
    bool is_closed;
};

/* Starts with one reference, which sender_release gives back. */
void sender_init(struct sender *sender, warren_process *process, const struct sender_type *type);

/* On failure the sender is released. */
bool sender_open(struct sender *sender, warren_error *error);

void sender_close(struct sender *sender);

struct sender *sender_ref(struct sender *sender);
void sender_release(struct sender *sender);

/* Returns the conversation that a message belongs to: `named`, or the current one, or the process's
 * own context. It is borrowed, and may be NULL. */
warren_conversation *sender_conversation(const struct sender *sender, warren_conversation *named);

enum outcome_reader {
    READ_LATER, /* From a future, or not at all. */
    READ_BY_CALLBACK,
    READ_BY_CALLER, /* Its next step is to wait for the operation's future, with no deadline. */
};

/* Accepts an operation and posts `work` to the I/O thread, where it must check `is_closed`. An
 * accepted operation must leave `operations` in the end, and `callbacks` if it has a callback. */
bool sender_submit(struct sender *sender, struct work *work, enum outcome_reader reader,
                   warren_error *error);

void sender_backlog_add(struct sender *sender, size_t bytes);
void sender_backlog_remove(struct sender *sender, size_t bytes);

/* Whether the backlog may hold back the calling thread. It may not if the callbacks could be
 * waiting for this thread: inside a handler or a callback, or while no thread runs the process.
 * This takes a lock, so ask only once a limit is reached. */
bool sender_backlog_applies(const struct sender *sender);

#endif
