/* A node's private reply queue, and the calls that wait on it. The I/O thread owns it.
 *
 * The queue is durable and expires when unused, rather than exclusive, so that a reply which comes
 * during a short outage is still there afterwards. In a cluster it lives on one node; when that is
 * down, another queue takes its place. */
#ifndef ENDPOINTS_REPLIES_H
#define ENDPOINTS_REPLIES_H

#include "channel/node.h"
#include "core/hash.h"

struct replies;

/* Embedded in a call. */
struct awaited_reply {
    uint64_t number;
    /* It is still awaited afterwards. The message is borrowed. */
    void (*arrived)(struct awaited_reply *awaited, warren_message *reply);
    /* Optional. Its reply cannot come any more, since the queue was lost with a cluster node. */
    void (*lost)(struct awaited_reply *awaited);
    const struct reply_queue *queue; /* The one that its request names. */
    UT_hash_handle hh;
};

/* Any thread. The node's one, which lasts as long as the node's memory. */
struct replies *replies_of(warren_node *node, warren_error *error);

/* Any thread. What must have run before a request is sent, lest its reply find no queue. */
const struct command *replies_declaration(const struct replies *replies);

/* Any thread. Numbers `awaited`, and sets the request's reply_to and correlation_id. */
void replies_address(struct replies *replies, struct awaited_reply *awaited,
                     warren_message *request);

bool replies_await(struct replies *replies, struct awaited_reply *awaited, warren_error *error);

/* From here on its reply is dropped. */
void replies_forget(struct replies *replies, struct awaited_reply *awaited);

#endif
