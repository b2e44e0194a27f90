/*
 * A message's own expiration across retries. In a retry queue the property would end the delay
 * early, and the broker removes it on the way back. So a copy carries it in a header, and the
 * subscriber that receives the copy applies it in the broker's place. No state.
 */
#ifndef ENDPOINTS_RECEIVE_RETRY_EXPIRY_H
#define ENDPOINTS_RECEIVE_RETRY_EXPIRY_H

#include "endpoints/receive/delivery.h"

/* For a retry from copy_for_queue, which is due in its queue at `due_ms` since the epoch. */
void retry_expiry_write(warren_message *retry, unsigned attempts, int64_t due_ms);

/* For a copy in place of a return. It expires when its original would have. */
void retry_expiry_keep(warren_message *copy, const warren_message *original);

/* On the handler's thread. Fails if the delivery is a retry that has expired in its queue.
 * Otherwise it gives the handler's message its expiration back. */
bool retry_expiry_admit(struct delivery *delivery, warren_error *error);

#endif
