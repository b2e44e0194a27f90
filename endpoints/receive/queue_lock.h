/* A lock that programs share through the broker: an exclusive queue with an exclusive consumer.
 * The first keeps other connections out, and the second other channels of this one. The broker
 * frees the lock when its holder's connection ends. The I/O thread owns it. */
#ifndef ENDPOINTS_RECEIVE_QUEUE_LOCK_H
#define ENDPOINTS_RECEIVE_QUEUE_LOCK_H

#include "channel/connection.h"

enum queue_lock_state {
    LOCK_FREE, /* Not asked for, released, or failed. */
    LOCK_WAITING,
    LOCK_DECLARING,
    LOCK_CONSUMING,
    LOCK_HELD,
    LOCK_DELETING,
};

/* Embedded in its owner. */
struct queue_lock {
    /* The lock is now held or free. `error` says why it is free, unless it was released. The owner
     * may free a free lock. */
    void (*changed)(struct queue_lock *lock, const warren_error *error);
    char name[NAME_SIZE];
    enum queue_lock_state state;
    bool is_wanted;
    unsigned refusals; /* How often someone else held it. */
    struct channel channel;
    struct timer retry;
};

/* Fill in the first two fields, and zero the rest. It tries until it is released. */
void queue_lock_take(struct queue_lock *lock, struct connection *connection);

/* `changed` follows, unless the lock is free when this returns. */
void queue_lock_release(struct queue_lock *lock);

#endif
