/* Turns a queue's options into its declaration. Any thread. */
#ifndef EXCHANGE_QUEUE_OPTIONS_H
#define EXCHANGE_QUEUE_OPTIONS_H

#include "exchange/queue.h"

/* `queue` has its kind and the declaration of queue_declaration. On success the declaration has
 * arguments, which the caller releases, and the queue's other settings are filled in. */
bool queue_apply_options(warren_queue *queue, const warren_queue_options *options,
                         warren_error *error);

#endif
