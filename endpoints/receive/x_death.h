/* Reads the x-death header, in which the broker records why it dead-lettered a message. It is a
 * list of tables, one for each queue and reason, with the latest death first. No state. */
#ifndef ENDPOINTS_RECEIVE_X_DEATH_H
#define ENDPOINTS_RECEIVE_X_DEATH_H

#include "transport/transport.h"

/* One entry. The text is borrowed from the message, and is "" where the entry lacks it. */
struct death {
    const char *queue;
    const char *reason; /* rejected, expired, maxlen or delivery_limit. */
    struct route route; /* By which the message had reached that queue. */
    unsigned count;
    int64_t time_ms; /* Of the first of those deaths. */
};

/* How often a consumer of `queue` has rejected the message. */
unsigned x_death_rejections(const warren_message *message, const char *queue);

/* Finds the death that made a dead letter of the message, which now lies in `dead_queue`. Returns
 * false if it has none. */
bool x_death_find(const warren_message *message, const char *space, const char *dead_queue,
                  struct death *death);

#endif
