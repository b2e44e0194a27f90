/* The handles that were opened on a node or a process, and the steps in which they close together.
 * Any thread. */
#ifndef CORE_ROSTER_H
#define CORE_ROSTER_H

#include "core/clock.h"
#include "core/refcount.h"

#include <pthread.h>
#include <sys/queue.h>

/* Every member takes one step before any takes the next. So a handler that is draining can still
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
struct member {
    /* Optional. Runs as it joins, so that no step of a close comes first. Must not block. */
    void (*start)(struct member *member);
    void (*close)(struct member *member, enum close_step step, instant deadline);
    /* It and its owner may close at once. With this, each takes every step but the last, and so
     * gets what the step promises. Without, those from CLOSE_FLUSH on are left to the first. */
    bool repeats_steps;
    atomic_bool is_closing; /* For its own sake. */
    atomic_uint steps_taken;
    TAILQ_ENTRY(member) link;
};

struct roster {
    pthread_mutex_t lock;
    TAILQ_HEAD(, member) members;
    bool closing; /* Members stay until the roster frees them. */
    bool sealed;  /* Nobody joins. */
    struct refcount pins;
};

/* Starts with one pin, the owner's. */
void roster_init(struct roster *roster);
void roster_destroy(struct roster *roster);

/* False if the owner's close is past draining. */
bool roster_join(struct roster *roster, struct member *member);

/* False if the owner is closing, and so will take the member through its steps. */
bool roster_leave(struct roster *roster, struct member *member);

/* Closes one member for its own sake, within `timeout_ms`. The caller has pinned the roster. */
void roster_close_member(struct roster *roster, struct member *member, unsigned timeout_ms);

/* Takes all members through one step, up to CLOSE_QUIT. */
void roster_step(struct roster *roster, enum close_step step, instant deadline);

/* When `step` must be over, in a close that began at `start`: the later steps keep some time. */
instant close_deadline(enum close_step step, instant start, unsigned timeout_ms);

/* A thread that runs callbacks pins the roster. The last unpin frees the members and returns true.
 */
void roster_pin(struct roster *roster);
bool roster_unpin(struct roster *roster);

#endif
