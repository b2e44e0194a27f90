/* Checks that a quorum queue has kept the messages that went back in place. The I/O thread owns it.
 *
 * A consumer that needs the order takes the risk that the delivery limit is lower than it assumes.
 * So it keeps those messages, and counts the queue before and after. If some are missing and no
 * other consumer can have them, the broker has dropped them, and it publishes them again. */
#ifndef CHANNEL_RETURN_CHECK_H
#define CHANNEL_RETURN_CHECK_H

#include "core/timer.h"
#include "transport/command.h"

struct consumer;

struct return_check {
    enum { CHECK_IDLE, CHECK_COLLECTING, CHECK_FIRST_COUNT, CHECK_LATER_COUNT } step;
    bool must_count;
    bool found_drops;
    size_t returned;
    size_t expected; /* Messages in the queue, once it has them all. */
    instant deadline;
    struct timer timer;
};

/* Before a hand-back that follows a cancel. If this returns true, ask for the queue's counts first,
 * and call return_check_end_collecting afterwards. */
bool return_check_begin(struct consumer *consumer);
void return_check_end_collecting(struct return_check *check);

static inline bool return_check_is_running(const struct return_check *check) {
    return check->step != CHECK_IDLE;
}

void return_check_note_counts(struct consumer *consumer, const struct answer *counts);

/* The channel has ended. */
void return_check_reset(struct consumer *consumer);

#endif
