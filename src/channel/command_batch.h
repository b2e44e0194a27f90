/* A few commands that run in order on one pooled channel, usually in one round trip. Those behind a
 * refused one do not run. The I/O thread owns it. */
#ifndef CHANNEL_COMMAND_BATCH_H
#define CHANNEL_COMMAND_BATCH_H

#include "channel/pool.h"

/* Embedded in its owner. Zero it and fill in the first three fields. */
struct command_batch {
    const struct command *commands;
    size_t count; /* From 1 to TRANSPORT_MOST_COMMANDS. */
    /* Called once, by the deadline, and never from inside command_batch_run. It may free the batch.
     */
    void (*done)(struct command_batch *batch, const warren_error *error);
    /* Optional. It takes its turn among the senders, so that a queue which never answers cannot
     * use up the channels that other commands need. */
    bool is_for_sender;
    bool was_asked;
    struct answer answer; /* The answer to the latest command. */
    size_t next;          /* On failure, the command that failed. */
    size_t sent;
    struct declaration_attempt attempt; /* Of the command at `next`. */
    struct lease lease;
    struct timer timer;
};

/* If the connection is lost, the batch starts again on the next one. A batch that has sent a purge
 * or a delete fails with WARREN_UNCERTAIN instead. */
void command_batch_run(struct command_batch *batch, struct pool *pool, instant deadline);

/* Stops a running batch without calling `done`. */
void command_batch_cancel(struct command_batch *batch);

#endif
