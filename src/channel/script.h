/* Commands that run in order on one pooled channel. The I/O thread owns it. */
#ifndef CHANNEL_SCRIPT_H
#define CHANNEL_SCRIPT_H

#include "channel/pool.h"

/* Embedded in whoever waits. Zero it and fill in the first three. */
struct script {
    const struct command *commands;
    size_t count; /* At least one. */
    /* Once, by the deadline, and never from inside script_run. It may free the script. */
    void (*done)(struct script *script, const warren_error *error);
    /* Optional. It is part of the connection's restoring, and so runs ahead of all other work. */
    bool restores;
    bool was_asked;
    struct answer answer; /* To the latest command. */
    size_t next;          /* On failure, the command that failed. */
    struct lease lease;
    struct alarm alarm;
};

/* If the connection is lost it starts again on the next, unless it has purged or deleted. */
void script_run(struct script *script, struct pool *pool, instant deadline);

/* Ends a script that is running, without its `done`. */
void script_cancel(struct script *script);

#endif
