/*
 * The handles that are open on a node or a process, which is called their owner. A close takes them
 * all through a fixed series of steps. Safe on any thread.
 */
#ifndef CORE_HANDLE_LIST_H
#define CORE_HANDLE_LIST_H

#include "core/clock.h"
#include "core/refcount.h"

#include <pthread.h>
#include <sys/queue.h>

/*
 * Every handle finishes a step before any handle starts the next. So a handler that is draining can
 * still use any client of its node. CLOSE_STOP and CLOSE_DRAIN may run more than once, and on
 * several threads.
 */
enum close_step {
    CLOSE_STOP,   /* Take no new work. Does not wait. */
    CLOSE_DRAIN,  /* Wait for the work that has started. */
    CLOSE_FLUSH,  /* Wait for what was sent. */
    CLOSE_FINISH, /* Complete what is left, and release the broker's resources. */
    CLOSE_QUIT,   /* End control threads. */
    CLOSE_FREE,   /* Drop the handle's own reference, once no callback can be using it. */
};

/* Embed this in the object to close, and fill in `close`. */
struct handle {
    /* Optional. Runs while the handle is added to the list, so no close step can come before it. It
     * must not block. */
    void (*start)(struct handle *handle);
    void (*close)(struct handle *handle, enum close_step step, instant deadline);
    /*
     * A handle and its owner may be closed at the same time. If this is true, both closers run
     * every step except CLOSE_FREE, so each can rely on the step having finished. If it is false,
     * each step from CLOSE_FLUSH on runs only for the closer that reaches it first.
     */
    bool repeats_steps;
    atomic_bool is_closing; /* The handle itself is being closed, not only its owner. */
    atomic_uint steps_taken;
    TAILQ_ENTRY(handle) link;
};

struct handle_list {
    pthread_mutex_t lock;
    TAILQ_HEAD(, handle) handles;
    bool closing; /* Handles now stay in the list until the list frees them. */
    bool sealed;  /* No more handles may join. */
    struct refcount pins;
};

/* The list starts with one pin, which belongs to the owner. */
void handle_list_init(struct handle_list *handles);
void handle_list_destroy(struct handle_list *handles);

/* Adds the handle. Returns false if the owner is closing and has finished CLOSE_DRAIN. */
bool handle_list_join(struct handle_list *handles, struct handle *handle);

/* Removes the handle. Returns false if the owner is closing: the handle then stays in the list, and
 * the owner runs its close steps. */
bool handle_list_leave(struct handle_list *handles, struct handle *handle);

/* Closes only this handle, within `timeout_ms`. The caller must have pinned the list. */
void handle_list_close_one(struct handle_list *handles, struct handle *handle, unsigned timeout_ms);

/* Runs one step on every handle. `step` must not be CLOSE_FREE. */
void handle_list_step(struct handle_list *handles, enum close_step step, instant deadline);

/* Returns the deadline of `step` in a close that began at `start`. Each step gets a share of the
 * timeout, so that the later steps have time left. */
instant close_deadline(enum close_step step, instant start, unsigned timeout_ms);

/* The log and the tracer report on the close itself. So they get a moment even past `deadline`. */
static inline instant close_deadline_for_reports(instant deadline) {
    enum { LEAST_MS = 1000 };
    return clock_later(deadline, clock_after_ms(LEAST_MS));
}

/* A thread pins the list while it runs callbacks, to keep the handles in memory. The last unpin
 * frees the handles and returns true. */
void handle_list_pin(struct handle_list *handles);
bool handle_list_unpin(struct handle_list *handles);

#endif
