/* What a consumer learns when the broker's consumer_timeout strikes. The I/O thread owns it.
 *
 * Up to RabbitMQ 4.2 the broker closes the channel, and names the timeout. From 4.3 it takes back
 * the overdue deliveries and cancels the consumer, as it does when the queue is deleted. It does
 * not say which deliveries, and ignores their acknowledgements. So if the queue still exists, the
 * consumer closes the channel itself, and both cases end alike.
 *
 * A quorum queue cancels its consumers before its name is removed, and meanwhile counts as empty.
 * RabbitMQ closes the connection of whoever consumes from it then. So after a deletion the
 * consumer waits until the name is gone, or belongs to a queue that is in use. */
#ifndef CHANNEL_CONSUMER_TIMEOUT_H
#define CHANNEL_CONSUMER_TIMEOUT_H

#include "channel/command_batch.h"

struct consumer;

struct consumer_timeout {
    int64_t known_ms; /* 0 until it has struck. */
    /* These two are set while the receipts of an ended channel are released. */
    const warren_error *cause; /* NULL unless the broker ended it over something that we did. */
    bool has_struck;

    bool is_checking; /* Whether the queue exists. The consumer waits for that. */
    int64_t held_ms;  /* The age of the oldest delivery at a cancel that was no deletion, or 0. */
    struct command count;
    struct command_batch check;
    struct timer next_check;
    instant removal_deadline; /* How long it waits for a deleted queue's name to go. */
    warren_error error;
};

/* The broker has cancelled the consumer. Tells the owner why, now or soon. */
void consumer_timeout_note_cancel(struct consumer *consumer);

/* The channel has ended. Releases the consumer's receipts. */
void consumer_timeout_end_channel(struct consumer *consumer, const warren_error *error,
                                  bool is_lost);

#endif
