/* One pass through a queue, a page at a time. What is not removed stays unacknowledged, and so goes
 * back to its place at the end. Each page has a consumer of its own, since a prefetch counts for
 * one consumer: that bounds the memory here, however long the queue is.
 *
 * One thread other than the I/O thread drives it, and owns the page between calls. */
#ifndef ENDPOINTS_RETRY_SWEEP_H
#define ENDPOINTS_RETRY_SWEEP_H

#include "channel/node.h"
#include "channel/outbox.h"

enum { SWEEP_PAGE_SIZE = 128 };

struct swept {
    warren_message *message;
    struct route route; /* The one that it first took. */
    /* The driver's verdict. With a `copy`, it is removed once the queue `target` has that. */
    bool is_removed;
    warren_message *copy; /* Sealed, and released with the page. */
    const char *target;

    struct sweep *sweep;
    uint64_t tag;
    struct send send;
    char key[NAME_SIZE];
    char exchange[NAME_SIZE];
};

struct sweep_outcome {
    uint64_t removed;
    uint64_t refused;     /* Copies that no queue took. */
    warren_error refusal; /* The first. */
};

/* New. */
struct sweep *sweep_open(warren_node *node, const char queue[NAME_SIZE], warren_error *error);

/* Carries out the verdicts on the last page, then fetches up to `most` messages. `*count` is 0 once
 * it has seen as many as the queue held at first. After a failure, only sweep_close is left. */
bool sweep_turn(struct sweep *sweep, uint64_t most, struct swept **page, size_t *count,
                warren_error *error);

/* Frees it. False if the broker may have missed the last removals. */
bool sweep_close(struct sweep *sweep, struct sweep_outcome *outcome, warren_error *error);

#endif
