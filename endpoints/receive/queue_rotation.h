/* Reads a quorum queue without returning any message to it. Such a queue counts each return, and
 * drops a message that passes its delivery limit, which may be 0 and which a client cannot read. So
 * a message that stays is replaced as it arrives: a copy goes to the end of the queue, and the
 * delivery is acknowledged when the copy is confirmed. Nothing is held between two steps.
 *
 * A lock lets one rotation at a time work on a queue. Any one thread but the I/O thread may use
 * it. */
#ifndef ENDPOINTS_RECEIVE_QUEUE_ROTATION_H
#define ENDPOINTS_RECEIVE_QUEUE_ROTATION_H

#include "channel/node.h"

enum { ROTATION_PAGE_SIZE = 128 };

/* Embedded in the caller's state. */
struct rotation_step {
    /* Runs on the I/O thread, while the caller waits. Returns a new, sealed copy to put back, or
     * NULL to remove the message. A copy with a fault ends the rotation. */
    warren_message *(*replace)(struct rotation_step *step, const struct arrival *arrival);
    size_t most;   /* To take, up to ROTATION_PAGE_SIZE. It takes more if copies need the room. */
    uint64_t skip; /* It takes none of the last `skip` messages, except to make room. */

    /* Results, which are set even on failure. */
    uint64_t length; /* The queue's, before the step. */
    uint64_t taken;
    uint64_t removed;
    /* The queue is over its length limit, and refused some copies although every message has been
     * taken. Their deliveries were returned instead. */
    bool has_returned;
};

/* Returns a new rotation, once it has the lock and knows that it can publish. If `exchange` is not
 * empty, it leads only to the queue, and the copies go through it with their own routing keys. */
struct queue_rotation *queue_rotation_open(warren_node *node, const char queue[NAME_SIZE],
                                           const char exchange[NAME_SIZE], warren_error *error);

/* After a failure, call only queue_rotation_close. */
bool queue_rotation_step(struct queue_rotation *rotation, struct rotation_step *step,
                         warren_error *error);

/* Frees the rotation. Returns false if the broker may have missed the last removals. */
bool queue_rotation_close(struct queue_rotation *rotation, warren_error *error);

#endif
