/* A node's private reply queue, and the calls that wait on it. The I/O thread owns it.
 *
 * The queue is not exclusive. It is durable and expires when unused, so that a reply sent during a
 * short outage is still there afterwards. In a cluster it lives on one broker node. If that goes
 * down, a new queue replaces it. A request is sent only once the queue has a consumer, so that no
 * operation runs for a caller that cannot get its reply. */
#ifndef ENDPOINTS_SEND_REPLY_QUEUE_H
#define ENDPOINTS_SEND_REPLY_QUEUE_H

#include "channel/node.h"
#include "core/hash.h"

struct reply_queue;

enum reply_queue_event {
    REPLY_QUEUE_READY,    /* Requests that were held back may be sent. */
    REPLY_QUEUE_REFUSED,  /* The broker refused the queue or its consumer. */
    REPLY_QUEUE_DELETED,  /* It is declared again, but any reply so far may have gone with it. */
    REPLY_QUEUE_REPLACED, /* The address in every request is of no more use. */
};

/* Embedded in a call. */
struct awaited_reply {
    uint64_t number;
    /* Later replies with the same id arrive too, until reply_queue_forget. Any may come twice. */
    void (*arrived)(struct awaited_reply *awaited, const struct arrival *reply);
    /* Optional. `cause` is NULL for REPLY_QUEUE_READY. */
    void (*notify)(struct awaited_reply *awaited, enum reply_queue_event event,
                   const warren_error *cause);
    const struct reply_queue_name *queue; /* The queue that its request names. */
    UT_hash_handle hh;
};

/* Any thread. Returns the node's reply queue, which lasts as long as the node's memory. */
struct reply_queue *reply_queue_of(warren_node *node, warren_error *error);

/* Any thread. */
const struct command *reply_queue_declaration(const struct reply_queue *replies);

/* Any thread. The queue's present name, which lives as long as `replies`. */
const char *reply_queue_name(const struct reply_queue *replies);

/* For adding bindings. The I/O thread owns it. */
struct consumer *reply_queue_consumer(struct reply_queue *replies);

/* Any thread. Numbers `awaited`, and encodes the request with `operation`, which may be NULL, and
 * with this queue's name and a new correlation id. */
void reply_queue_address(struct reply_queue *replies, struct awaited_reply *awaited,
                         warren_message *request, const char *operation);

bool reply_queue_await(struct reply_queue *replies, struct awaited_reply *awaited,
                       warren_error *error);

/* Whether a request may be sent now. If not, the awaited replies get an event when the broker has
 * answered the next attempt to consume. */
bool reply_queue_ensure_ready(struct reply_queue *replies);

/* From now on, its replies are dropped. */
void reply_queue_forget(struct reply_queue *replies, struct awaited_reply *awaited);

#endif
