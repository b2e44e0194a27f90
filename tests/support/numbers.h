/* Numbered messages, for tests of what arrives and in what order. Any failure fails the test. */
#ifndef SUPPORT_NUMBERS_H
#define SUPPORT_NUMBERS_H

#include "support/rig.h"

/* Both are basic endpoints. `options` may be NULL. */
warren_publisher *numbers_publisher(warren_node *node, const char *topic,
                                    const warren_publisher_options *options);
warren_subscriber *numbers_puller(warren_node *node, const char *pattern,
                                  const warren_subscriber_options *options);

/* Publishes `first` to `last` as JSON integers, and flushes. `topic` may be NULL. */
void numbers_publish(warren_publisher *publisher, const char *topic, long first, long last);

/* A quorum queue refuses messages only once it is past its limit, so it takes one more than a
 * classic queue. Where that is the default type, this puts that one, of two bytes, into `queue`.
 * Returns how many it put there. */
long numbers_use_up_overshoot(int transport, warren_node *node, warren_queue *queue);

/* Pulls and acknowledges `first` to `last`, which must come in that order. */
void numbers_expect(warren_subscriber *subscriber, long first, long last);

/* Pulls one delivery, which must hold `number`, and leaves it unsettled. */
warren_delivery *numbers_pull(warren_subscriber *subscriber, long number);

long number_in(warren_delivery *delivery);

/* A handler whose state is a tally, for deliveries that must count up from 1. */
void numbers_count_in_order(warren_delivery *delivery, void *tally);

#endif
