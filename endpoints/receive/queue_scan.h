/* One pass through a queue, a page at a time. What is not removed stays unacknowledged, and so goes
 * back to its place at the end. Each page has a consumer of its own, since a prefetch counts for
 * one consumer: that bounds the memory here, however long the queue is.
 *
 * One thread other than the I/O thread drives it, and owns the page between calls. */
#ifndef ENDPOINTS_RECEIVE_QUEUE_SCAN_H
#define ENDPOINTS_RECEIVE_QUEUE_SCAN_H

#include "channel/node.h"
#include "channel/send_queue.h"

enum { QUEUE_SCAN_PAGE_SIZE = 128 };

struct scanned_message {
    warren_message *message;
    struct route route; /* The one that it first took. */
    /* The driver's verdict. With a `copy`, it is removed once the queue `target` has that. */
    bool is_removed;
    warren_message *copy; /* Sealed, and released with the page. */
    const char *target;

    struct queue_scan *scan;
    uint64_t tag;
    struct send send;
    char key[NAME_SIZE];
    char exchange[NAME_SIZE];
};

struct queue_scan_outcome {
    uint64_t removed;
    uint64_t refused;     /* Copies that no queue took. */
    warren_error refusal; /* The first. */
};

/* New. */
struct queue_scan *queue_scan_open(warren_node *node, const char queue[NAME_SIZE],
                                   warren_error *error);

/* Carries out the verdicts on the last page, then fetches up to `most` messages. `*count` is 0 once
 * it has seen as many as the queue held at first. After a failure, only queue_scan_close is left.
 */
bool queue_scan_turn(struct queue_scan *scan, uint64_t most, struct scanned_message **page,
                     size_t *count, warren_error *error);

/* Frees it. False if the broker may have missed the last removals. */
bool queue_scan_close(struct queue_scan *scan, struct queue_scan_outcome *outcome,
                      warren_error *error);

#endif
