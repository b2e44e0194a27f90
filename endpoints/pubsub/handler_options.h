/* Reads the options that say how a subscriber's handler is called: as a task, or with batches. */
#ifndef ENDPOINTS_PUBSUB_HANDLER_OPTIONS_H
#define ENDPOINTS_PUBSUB_HANDLER_OPTIONS_H

#include <warren/subscriber.h>

/* Refuses those that cannot work together. `handler` is the argument of the open. */
bool handler_options_check(const warren_subscriber_options *options,
                           warren_delivery_handler *handler, warren_error *error);

/* These fill in the defaults. The size is 0 without a batch handler. */
unsigned handler_options_batch_size(const warren_subscriber_options *options);
unsigned handler_options_batch_wait_ms(const warren_subscriber_options *options);

/* The prefetch that gives each thread a full batch, and has `spare` more batches ready. It is 0
 * without a batch handler. */
uint16_t handler_options_batch_prefetch(const warren_subscriber_options *options, unsigned spare);

#endif
