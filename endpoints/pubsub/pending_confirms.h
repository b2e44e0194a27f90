/* A publisher's publications and flushes, from their submission to their outcome. The I/O thread
 * owns them. */
#ifndef ENDPOINTS_PUBSUB_PENDING_CONFIRMS_H
#define ENDPOINTS_PUBSUB_PENDING_CONFIRMS_H

#include "endpoints/pubsub/publisher.h"

void pending_confirms_init(warren_publisher *publisher);
void pending_confirms_destroy(warren_publisher *publisher);

/* On the I/O thread, once the send queue has closed. */
void pending_confirms_close(struct sender *sender);

/* A publication's callbacks: for its `work`, its `send` and its `delayed`. */
void pending_confirms_add(struct work *work);
void publication_on_sent(struct send *send, const warren_error *error);
void publication_on_delayed_sent(struct delayed_send *delayed, const warren_error *error);

#endif
