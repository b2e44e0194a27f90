/* A roll call of numbered messages: which were confirmed, and how often each was handled. Any
 * thread. */
#ifndef SUPPORT_ROLL_H
#define SUPPORT_ROLL_H

#include "support/numbers.h"

#include <stdatomic.h>

struct roll {
    long size; /* The numbers are 0 to size - 1. */
    atomic_long sent, confirmed, failed, handled, duplicates;
    struct roll_entry *entries;
};

void roll_init(struct roll *roll, long size);
void roll_destroy(struct roll *roll);

/* Publishes the next number, waiting for room. False if all have been sent. */
bool roll_publish(struct roll *roll, warren_publisher *publisher);

/* A handler whose state is a roll. */
void roll_note(warren_delivery *delivery, void *roll);

/* Waits until every message has its outcome and all that were confirmed have been handled. Returns
 * how many never were, once nothing has happened for PATIENCE_MS. */
long roll_await_missing(struct roll *roll);

#endif
