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
    struct answer answer; /* To the latest command. */
    size_t next;          /* On failure, the command that failed. */
    struct lease lease;
    struct alarm alarm;
};

void script_run(struct script *script, struct pool *pool, instant deadline);

#endif
