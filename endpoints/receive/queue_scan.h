/* Reads through a queue once, a page at a time. Messages that are not removed stay unacknowledged,
 * so they return to their places when the scan closes. A prefetch applies to one consumer, so each
 * page gets a new consumer. That bounds the memory used, however long the queue is.
 *
 * Any one thread but the I/O thread may use a scan. That thread owns the page between calls. */
#ifndef ENDPOINTS_RECEIVE_QUEUE_SCAN_H
#define ENDPOINTS_RECEIVE_QUEUE_SCAN_H

#include "channel/node.h"
#include "channel/send_queue.h"

enum { QUEUE_SCAN_PAGE_SIZE = 128 };

struct scanned_message {
    warren_message *message;
    struct route route; /* The route that it was first published with. */
    /* The caller sets the next three. With a `copy`, the message is removed once the broker has
     * confirmed the copy, which goes by `target`. */
    bool is_removed;
    warren_message *copy; /* Sealed, and released with the page. */
    struct route target;

    struct queue_scan *scan;
    uint64_t tag;
    struct send send;
    char key[NAME_SIZE];
    char exchange[NAME_SIZE];
};

struct queue_scan_outcome {
    uint64_t removed;
    uint64_t refused;     /* Copies that no queue took. */
    warren_error refusal; /* The error for the first of them. */
};

/* An auto-delete queue would go with the scan's consumer. A get is slower, but does not do that. */
enum queue_scan_method { SCAN_BY_CONSUMER, SCAN_BY_GET };

/* Returns a new scan. */
struct queue_scan *queue_scan_open(warren_node *node, const char queue[NAME_SIZE],
                                   enum queue_scan_method method, warren_error *error);

/* Applies the caller's decisions to the previous page, then fetches up to `most` messages. `*count`
 * is 0 once it has read as many as the queue held at the start. After a failure, call only
 * queue_scan_close. */
bool queue_scan_next_page(struct queue_scan *scan, uint64_t most, struct scanned_message **page,
                          size_t *count, warren_error *error);

/* Frees the scan. Returns false if the broker may have missed the last removals. */
bool queue_scan_close(struct queue_scan *scan, struct queue_scan_outcome *outcome,
                      warren_error *error);

#endif
