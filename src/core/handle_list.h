/* The handles that were opened on a node or a process, and the steps in which they close together.
 * Any thread. */
#ifndef CORE_HANDLE_LIST_H
#define CORE_HANDLE_LIST_H

#include "core/clock.h"
#include "core/refcount.h"

#include <pthread.h>
#include <sys/queue.h>

/* Every handle takes one step before any takes the next. So a handler that is draining can still
 * use any client of its node. The first two may come more than once and from several threads. */
enum close_step {
    CLOSE_STOP,   /* Take no new work. Does not wait. */
    CLOSE_DRAIN,  /* Wait for the work that has started. */
    CLOSE_FLUSH,  /* Wait for what was sent. */
    CLOSE_FINISH, /* Complete whatever is left, and let go of the broker. */
    CLOSE_QUIT,   /* End control threads. */
    CLOSE_FREE,   /* Drop the handle's own reference. Comes once no callback can be using it. */
};

/* Embedded in the handle. Fill in `close`. */
struct handle {
    /* Optional. Runs as it joins, so that no step of a close comes first. Must not block. */
    void (*start)(struct handle *handle);
    void (*close)(struct handle *handle, enum close_step step, instant deadline);
    /* It and its owner may close at once. With this, each takes every step but the last, and so
     * gets what the step promises. Without, those from CLOSE_FLUSH on are left to the first. */
    bool repeats_steps;
    atomic_bool is_closing; /* For its own sake. */
    atomic_uint steps_taken;
    TAILQ_ENTRY(handle) link;
};

struct handle_list {
    pthread_mutex_t lock;
    TAILQ_HEAD(, handle) handles;
    bool closing; /* Members stay until the handle list frees them. */
    bool sealed;  /* Nobody joins. */
    struct refcount pins;
};

/* Starts with one pin, the owner's. */
void handle_list_init(struct handle_list *handles);
void handle_list_destroy(struct handle_list *handles);

/* False if the owner's close is past draining. */
bool handle_list_join(struct handle_list *handles, struct handle *handle);

/* False if the owner is closing, and so will take the handle through its steps. */
bool handle_list_leave(struct handle_list *handles, struct handle *handle);

/* Closes one handle for its own sake, within `timeout_ms`. The caller has pinned the handle list.
 */
void handle_list_close_one(struct handle_list *handles, struct handle *handle, unsigned timeout_ms);

/* Takes all handles through one step, up to CLOSE_QUIT. */
void handle_list_step(struct handle_list *handles, enum close_step step, instant deadline);

/* When `step` must be over, in a close that began at `start`: the later steps keep some time. */
instant close_deadline(enum close_step step, instant start, unsigned timeout_ms);

/* A thread that runs callbacks pins the handle list. The last unpin frees the handles and returns
 * true.
 */
void handle_list_pin(struct handle_list *handles);
bool handle_list_unpin(struct handle_list *handles);

#endif
