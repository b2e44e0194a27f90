/* One call, from its request to its outcome, and the client that it belongs to. The caller's thread
 * builds a call; then the I/O thread owns it until its future is done. */
#ifndef ENDPOINTS_RPC_CLIENT_CALL_H
#define ENDPOINTS_RPC_CLIENT_CALL_H

#include "endpoints/dialects/translation.h"
#include "endpoints/rpc/client/call_cancel.h"
#include "endpoints/rpc/client/call_translation.h"
#include "endpoints/rpc/client/destination.h"
#include "endpoints/rpc/client/pack_size.h"
#include "endpoints/send/completion.h"
#include "endpoints/send/reply_queue.h"
#include "endpoints/send/sender.h"

#include <warren/rpc.h>

struct warren_rpc_client {
    struct sender sender;
    struct reply_queue *replies;
    char service[NAME_SIZE];
    char queue[NAME_SIZE]; /* The service's, which also addresses control messages. */
    struct call_destination destination;
    struct dialect dialect;
    unsigned timeout_ms;
    unsigned max_calls;
    bool expire_in_queue;
    atomic_uint call_count;
    struct wait_group
        one_way_calls;       /* Nobody would miss them, so a close waits for their confirms. */
    LIST_HEAD(, call) calls; /* The calls in flight. The I/O thread owns these three. */
    struct cancel_notice notice;
    struct pack_size pack_size;
};

/* The caller's arguments. `arguments` is taken. `options` and `callback` may be NULL. */
struct call_spec {
    const char *operation;
    warren_message *arguments;
    const warren_call_options *options;
    warren_result_callback *callback;
    void *state;
    bool is_blocking; /* The caller waits for the outcome, so it cannot join the backlog. */
    instant started;  /* Set if the caller has already spent time on it. */
};

/* How a retried, streaming or broadcast call differs from a plain one. Every function is optional.
 */
struct call_type {
    size_t size;        /* The size of the struct that begins with the call. */
    bool reads_replies; /* If false, the future checks the one reply and runs the interceptors. */
    bool is_to_all;
    /* On the caller's thread, before the interceptors: adds to the request. */
    void (*write)(struct call *call);
    /* These four run on the I/O thread. In order, they replace call_send, call_end with the reply
     * (which is borrowed), call_end with the broker's error, and call_time_out. */
    void (*start)(struct call *call);
    void (*replied)(struct call *call, warren_message *reply);
    void (*refused)(struct call *call, const warren_error *error);
    void (*timer_expired)(struct call *call);
    void (*ended)(struct call *call);   /* On the I/O thread, if it was ever in flight. */
    void (*destroy)(struct call *call); /* On any thread, before it is freed. */
};

struct call {
    struct completion completion; /* Its future counts the references. */
    const struct call_type *type;
    warren_rpc_client *client;
    const char *operation; /* A copy, at the end of the call's block. */
    size_t block_size;
    struct work cancel;
    atomic_bool is_cancelling;   /* `cancel` has been posted. */
    warren_future *cancellation; /* Of the request whose handler made this call, or NULL. */
    struct watcher on_cancellation;
    instant started;
    instant deadline;

    bool is_one_way; /* It ends at the confirm, and awaits no reply. */
    bool is_in_flight;
    bool is_held; /* Its request waits for the reply queue. */
    bool is_in_send_queue;
    struct send send; /* Its message is released once the call has ended and left the send queue. */
    struct awaited_reply awaited;
    struct translated_reply translated;
    struct timer timer; /* Set to the deadline, unless the call's type moves it. */
    struct measure measure;
    struct span *span;
    struct deadlock_probe *probe; /* NULL unless the call could be part of a deadlock. */
    LIST_ENTRY(call) link;
};

static inline warren_future *call_future(struct call *call) {
    return &call->completion.future;
}

static inline struct loop *call_loop(const struct call *call) {
    return &call->client->sender.node->loop;
}

/* Returns the reply-by header for a deadline. It is rounded up, like the caller's timer, so that no
 * worker gives up before the caller. */
static inline int64_t reply_by_for(instant deadline) {
    return clock_to_epoch_ms(deadline) + 2;
}

/* ---- On the caller's thread ---- */

/* `options` may be NULL. */
instant call_deadline(const warren_rpc_client *client, const warren_call_options *options,
                      instant started);

/* A call starts in two steps. Between them, set the fields of its type, which start as zeros.
 * call_new takes the arguments. call_submit releases the call if it fails. */
struct call *call_new(warren_rpc_client *client, const struct call_type *type,
                      const struct call_spec *spec, warren_error *error);
bool call_submit(struct call *call, const struct call_spec *spec, warren_error *error);

/* ---- On whichever thread reads a reply ---- */

/* Checks the reply and runs the interceptors, which may replace the reference in `*reply`. */
bool call_admit_reply(const struct call *call, warren_message **reply, warren_error *error);

/* ---- On the I/O thread, for a call in flight ---- */

/* Adds the request to the send queue, once the reply queue is ready. It must not be there already.
 */
void call_send(struct call *call);

/* Each of these may free the call. call_end takes `reply`. It and `error` may be NULL. */
void call_end(struct call *call, warren_message *reply, const warren_error *error);
void call_abandon(struct call *call,
                  const warren_error *error); /* Also cancels it at the workers. */
void call_time_out(struct call *call);

/* Abandons every call in flight with WARREN_CLOSED. */
void calls_end_all(warren_rpc_client *client);

#endif
