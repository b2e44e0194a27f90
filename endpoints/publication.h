/* A published message from the buffer to its outcome, and flushes. The sender's thread builds each;
 * then the I/O thread owns it, and last of all its callback's thread. */
#ifndef ENDPOINTS_PUBLICATION_H
#define ENDPOINTS_PUBLICATION_H

#include "endpoints/publisher.h"

void ledger_init(warren_publisher *publisher);
void ledger_destroy(warren_publisher *publisher);

/* On the I/O thread, once the outbox has closed. */
void ledger_close(struct sender *sender);

/* Takes `message`, which is sealed. The rest is as for publisher_send. */
bool publication_start(warren_publisher *publisher, const char *key, warren_message *message,
                       const warren_publish_options *options, warren_future **future,
                       warren_error *error);

#endif
