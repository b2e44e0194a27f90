/* A node's private reply queue, and the calls that wait on it. The I/O thread owns it.
 *
 * The queue is durable and expires when unused, rather than exclusive, so that a reply which comes
 * during a short outage is still there afterwards. In a cluster it lives on one node; when that is
 * down, another queue takes its place. */
#ifndef ENDPOINTS_SEND_REPLY_QUEUE_H
#define ENDPOINTS_SEND_REPLY_QUEUE_H

#include "channel/node.h"
#include "core/hash.h"

struct reply_queue;

/* Embedded in a call. */
struct awaited_reply {
    uint64_t number;
    /* It is still awaited afterwards. The message is borrowed. */
    void (*arrived)(struct awaited_reply *awaited, warren_message *reply);
    /* Optional. Its reply cannot come any more, since the queue was lost with a cluster node. */
    void (*lost)(struct awaited_reply *awaited);
    const struct reply_queue_name *queue; /* The one that its request names. */
    UT_hash_handle hh;
};

/* Any thread. The node's one, which lasts as long as the node's memory. */
struct reply_queue *reply_queue_of(warren_node *node, warren_error *error);

/* Any thread. What must have run before a request is sent, lest its reply find no queue. */
const struct command *reply_queue_declaration(const struct reply_queue *replies);

/* Any thread. Numbers `awaited`, and encodes the request with `operation`, which may be NULL, and
 * with this queue's name and a new correlation id. */
void reply_queue_address(struct reply_queue *replies, struct awaited_reply *awaited,
                         warren_message *request, const char *operation);

bool reply_queue_await(struct reply_queue *replies, struct awaited_reply *awaited,
                       warren_error *error);

/* From here on its reply is dropped. */
void reply_queue_forget(struct reply_queue *replies, struct awaited_reply *awaited);

#endif
