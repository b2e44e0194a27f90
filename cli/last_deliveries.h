/*
 * Keeps a command with --count from taking more messages from a named queue than it handles. Each
 * settlement lets the broker send one more, so the last ones wait until the consumer is cancelled.
 * Main thread.
 */
#ifndef CLI_LAST_DELIVERIES_H
#define CLI_LAST_DELIVERIES_H

#include <warren/subscriber.h>

/* Up to `count` will wait. That is the prefetch, or 1 where they should not wait long. */
bool last_deliveries_open(warren_process *process, size_t count, warren_error *error);

/* Counts the delivery towards --count, and settles it now or later. It is acknowledged if `failure`
 * is NULL, and otherwise has failed for the last time. */
void last_deliveries_count(warren_delivery *delivery, const char *failure);

#endif
