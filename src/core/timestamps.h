/*
 * The two values that a broker's timestamp interceptor sets in each message that is published: the
 * timestamp property and the header timestamp_in_ms. It may overwrite the sender's own. No state.
 */
#ifndef CORE_TIMESTAMPS_H
#define CORE_TIMESTAMPS_H

#include "core/message.h"

struct timestamps {
    int64_t seconds;                  /* Or 0. */
    const struct field *milliseconds; /* Or NULL. Borrowed from a message, under any name. */
};

struct timestamps timestamps_of(const warren_message *message);

/* The interceptor always leaves the header. So without it, the timestamp is the sender's. */
bool timestamps_may_be_brokers(const warren_message *message);

/* Copies both to headers that neither the broker nor a signature touches, unless those are set. */
void timestamps_save(warren_message *message);
struct timestamps timestamps_saved(const warren_message *message);

/* Puts `timestamps` in the place of the broker's. Its milliseconds move to an x- header. */
void timestamps_restore(warren_message *message, struct timestamps timestamps);

#endif
