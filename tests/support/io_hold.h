/* Holds up a node's I/O thread. What is sent meanwhile is ready together, and so forms packs. */
#ifndef SUPPORT_IO_HOLD_H
#define SUPPORT_IO_HOLD_H

#include "channel/node.h"
#include "support/harness.h"
#include "support/tally.h"

static struct tally holds, releases;

static inline void await_release(struct work *work) {
    const long number = tally_add(&holds);
    tally_await(&releases, number);
}

/* It waits for the hold to begin. Else the turn that holds could take along the first send. */
static inline void hold_io(warren_node *sending) {
    static struct work hold;
    hold = (struct work){.run = await_release};
    ck_assert(loop_post(&sending->loop, &hold));
    tally_await(&holds, tally_count(&releases) + 1);
}

static inline void release_io(void) {
    tally_add(&releases);
}

#endif
