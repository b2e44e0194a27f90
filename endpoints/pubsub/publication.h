/* A published message from its acceptance to its outcome, and flushes. The sending thread builds a
 * publication, and then the I/O thread owns it. */
#ifndef ENDPOINTS_PUBSUB_PUBLICATION_H
#define ENDPOINTS_PUBSUB_PUBLICATION_H

#include "endpoints/pubsub/publisher.h"

void pending_confirms_init(warren_publisher *publisher);
void pending_confirms_destroy(warren_publisher *publisher);

/* On the I/O thread, once the send queue has closed. */
void pending_confirms_close(struct sender *sender);

/* Takes `message`, which is sealed. The rest is as for publisher_send. */
bool publication_start(warren_publisher *publisher, const char *key, warren_message *message,
                       const warren_publish_options *options, warren_future **future,
                       warren_error *error);

#endif
