/* Asks the broker about queues and exchanges. Main thread. */
#ifndef CLI_PROBE_H
#define CLI_PROBE_H

#include <warren/queue.h>

enum exchange_type { EXCHANGE_UNKNOWN, EXCHANGE_DIRECT, EXCHANGE_FANOUT, EXCHANGE_OTHER };

/* Returns WARREN_OK if the queue exists, WARREN_NOT_FOUND if not, or why there is no answer. */
warren_error_kind probe_queue(warren_node *node, warren_queue_kind kind, const char *name);

/* Declares the queue once: unlike an open handle, this is not repeated after a reconnect. */
bool probe_declare_queue(warren_node *node, warren_queue_kind kind, const char *name,
                         const warren_queue_options *options, warren_error *error);

/* These two create nothing. Only a user who may configure the queue or exchange gets an answer. */
bool probe_is_stream(warren_node *node, warren_queue_kind kind, const char *name);
enum exchange_type probe_exchange_type(warren_node *node, const char *name);

#endif
