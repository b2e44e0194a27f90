/* Sends messages, in order, and waits for their confirms. Any thread but the
 * I/O thread. */
#ifndef ENDPOINTS_RECEIVE_SEND_BATCH_H
#define ENDPOINTS_RECEIVE_SEND_BATCH_H

#include "channel/node.h"
#include "channel/send_queue.h"

struct batched_send {
    warren_message *message; /* Sealed. The caller sets these three. */
    char exchange[NAME_SIZE];
    char key[NAME_SIZE];
    bool is_confirmed;

    struct send_batch *batch;
    struct send send;
};

struct refusals {
    uint64_t count;     /* Messages that no queue took. */
    warren_error first; /* The error for the first of them. */
};

/* Adds to `refusals`. Returns false only if the node was closed or the broker stopped answering. */
bool send_batch_run(warren_node *node, struct batched_send *sends, size_t count,
                    struct refusals *refusals, warren_error *error);

#endif
