/* A subscriber without a handler: the I/O thread fills its pull buffer, and any thread takes from
 * it. */
#ifndef ENDPOINTS_PUBSUB_PULL_H
#define ENDPOINTS_PUBSUB_PULL_H

#include "endpoints/pubsub/subscriber.h"

void pull_buffer_init(struct pull_buffer *buffer);
void pull_buffer_destroy(struct pull_buffer *buffer);

/* These make up the listener type of such a subscriber. */
void pull_buffer_keep(struct delivery *delivery);
void pull_buffer_resume(warren_listener *listener);
void pull_buffer_stop(warren_listener *listener);

#endif
