/*
 * Chooses how many calls a client puts in a pack. Large packs cost the broker less, but a whole
 * pack goes to one worker. So they grow only while the service is fast, and while every worker
 * would still get several. The I/O thread owns it.
 */
#ifndef ENDPOINTS_RPC_CLIENT_PACK_SIZE_H
#define ENDPOINTS_RPC_CLIENT_PACK_SIZE_H

#include "channel/command_batch.h"

#include <warren/rpc.h>

enum { USUAL_CALLS_PER_PACK = 64 };

/* Zero it. */
struct pack_size {
    struct timer review;
    instant period_began;
    unsigned completed;      /* In this period. */
    unsigned most_in_flight; /* The same. */
    unsigned workers;        /* 0 if unknown. */
    instant counted_at;
    bool is_counting;
    bool cannot_count;
    struct command count;
    struct command_batch counting;
};

/* For each call of a packed client that ends. `in_flight` includes that call. */
void pack_size_note_end(warren_rpc_client *client, unsigned in_flight);

void pack_size_close(warren_rpc_client *client);

#endif
