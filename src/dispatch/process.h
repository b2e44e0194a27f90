/*
 * The private side of a process. Its control thread owns `timers` and reads `post_queue`. Any
 * thread may use the rest.
 */
#ifndef DISPATCH_PROCESS_H
#define DISPATCH_PROCESS_H

#include "channel/node.h"
#include "core/conversation.h"
#include "core/loop_borrow.h"
#include "dispatch/thread_liveness.h"

#include <warren/process.h>

enum process_attachment {
    PROCESS_INTERCEPTORS,
    PROCESS_RUN_QUEUE,
    PROCESS_SERVICES,
    PROCESS_TASKS,
    PROCESS_ATTACHMENT_COUNT
};

/* Records which thread runs the process's callbacks. See control.h. */
struct control {
    struct thread_liveness liveness;
    struct submit_batch batch; /* The driving thread owns it. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_driven; /* A thread has the right to run callbacks. */
    bool has_thread;
    bool is_reaped;           /* A close has undertaken to join or detach `thread`. */
    bool stops_on_signals;    /* If so, only warren_process_run may drive it. */
    atomic_bool has_finished; /* Its last callback has returned. */
    pthread_t thread;
    const void *last_driver;
    _Atomic(const void *) driver; /* Identifies the thread that is running callbacks, or NULL. */
    atomic_bool is_quitting;
    atomic_bool must_stop;
    atomic_bool is_wakeup_posted;
    struct work wakeup;
    int poll_descriptor; /* For an application's event loop, or -1. */
    int timer_descriptor;
};

struct warren_process {
    struct refcount refs; /* A closed process stays in memory while it has references. */
    unsigned fork_count;
    struct handle handle; /* Its entry in the node's handle list. */
    warren_node *node;    /* NULL for a standalone process. */
    char name[NAME_SIZE];
    char id[NAME_SIZE];
    bool is_basic;
    instant opened;
    unsigned stuck_after_ms;
    struct liveness_history history;
    atomic_bool is_closing;       /* The process itself is being closed, not only its node. */
    warren_conversation *context; /* Its own actor and roles, or NULL. */
    struct handle_list handles;   /* Its endpoints, timers and continuations. */
    pthread_mutex_t attachment_lock;
    struct attachment_slot attachments[PROCESS_ATTACHMENT_COUNT];
    struct warren_extension *database; /* Has the transaction hooks, or is NULL. Under that lock. */

    _Atomic(int64_t) blocked_on; /* Identifies the call that its control thread waits for, or 0. */
    instant probes_hurry_until;  /* Set when a call is found deadlocked. The I/O thread owns it. */
    _Atomic(uint64_t) confirmed_count; /* See deadlock_count.c for these two. */
    _Atomic(instant) confirmed_count_until;
    struct control control;
    struct post_queue post_queue;
    struct timer_heap timers;
};

/* Opens and starts an internal process, to be the control thread of one basic listener. */
warren_process *process_open_hidden(warren_node *node, warren_error *error);

/* Fails if its node or its own thread was left behind by a fork. Ask before taking any lock. */
static inline bool process_is_usable(const warren_process *process, warren_error *error) {
    if (process->node)
        return node_is_usable(process->node, error);
    return process->fork_count == fork_count || !process->control.has_thread || fork_refuse(error);
}

/* Like warren_process_close, for a standalone process that a closing node owns. */
void process_close_standalone_by(warren_process *process, instant deadline);

warren_process *process_ref(warren_process *process);
void process_release(warren_process *process);

/* While a process is pinned, its handles and its node's handles stay in memory even if they are
 * closed. */
void process_pin(warren_process *process);
void process_unpin(warren_process *process);

/*
 * Runs the work on the control thread. Returns false, without running it, if the process has quit.
 * Work that a handle posts during or before its CLOSE_FINISH always runs, and does so before its
 * CLOSE_FREE.
 */
static inline bool process_post(warren_process *process, struct work *work) {
    return post_queue_post(&process->post_queue, work);
}

/* Checks that `process` is not NULL and is on a node, so that it can have endpoints. */
bool process_on_node_given(const warren_process *process, warren_error *error);

/* Adds the handle to the process. Fails with WARREN_CLOSED if the process is closing and has
 * finished CLOSE_DRAIN. */
bool process_join(warren_process *process, struct handle *handle, warren_error *error);

/* Calls `visit`, which must not block, for each open process of the node. */
void processes_visit(warren_node *node, void (*visit)(warren_process *process, void *state),
                     void *state);

unsigned process_close_timeout_ms(const warren_process *process);

/* Closes one handle, but not the process, within the close timeout. */
void process_close_handle(warren_process *process, struct handle *handle);

/* Call this before accepting a callback for `process`. The basic process starts its thread only
 * when it first needs one. */
bool process_expect_callbacks(warren_process *process, warren_error *error);

/* Its node's log, or NULL. */
static inline struct log *process_log(const warren_process *process) {
    return process->node ? &process->node->log : NULL;
}

#endif
