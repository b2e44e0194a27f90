/* Decides how a listener handles redeliveries, to find poison messages. The I/O thread owns it.
 *
 * A classic queue does not count deliveries, and a dead program cannot. So deaths are counted with
 * crash marks. Here a "redelivery" is one that this consumer did not cause; no other is checked.
 *
 * - To isolate a redelivery is to handle it alone, under a message mark of its own. One with enough
 *   abandoned message marks is poison, and goes to the dead letters unhandled.
 * - Isolation holds other deliveries up. So normally only the first of a burst of redeliveries is
 *   isolated, and briefly. The rest run at full speed, under one worker mark.
 * - An abandoned worker mark shows that a worker died during a burst. Only then is there time to
 *   isolate each one, and more time after each such death.
 *
 * docs/retries.md says what this promises. */
#ifndef ENDPOINTS_RECEIVE_CRASH_CHECK_H
#define ENDPOINTS_RECEIVE_CRASH_CHECK_H

#include "endpoints/receive/crash_cleanup.h"
#include "endpoints/receive/delivery.h"

struct crash_check;

struct crash_check_events {
    /* Lets the delivery go on to its handler. */
    void (*pass)(struct crash_check *check, struct delivery *delivery);
    /* It holds nothing and isolates nothing. This may be said again. */
    void (*idle)(struct crash_check *check);
};

/* From the first redelivery until there has been none for QUIET_MS. */
struct burst {
    struct crash_mark *worker_mark;
    uint32_t abandoned_slots; /* Among the worker marks. */
    unsigned counts;
    instant counted_at;
    bool must_count;
    bool has_returned; /* A redelivery went back, so the next worker needs the marks. */
    bool has_failed;   /* The broker did not help with the last count. */
    unsigned deaths;   /* That `isolates_until` allows for. */
    instant isolates_until;
    bool has_isolated;
};

/* What the first waiting delivery waits for. */
enum crash_wait {
    WAIT_NOTHING,
    WAIT_WORKER_COUNT,
    WAIT_WORKER_MARK,
    WAIT_MESSAGE_COUNT,
    WAIT_MESSAGE_MARK,
    WAIT_ISOLATION,
    WAIT_DELETION,
};

struct crash_check {
    warren_listener *listener;
    const struct crash_check_events *events;
    /* Any thread reads this. While it is false, a redelivery need not be given to the check. */
    atomic_bool wants_redeliveries;
    bool has_others; /* Other deliveries are held up by the isolation. */
    struct delivery_list waiting;
    size_t redelivery_count; /* That the consumer holds, waiting or not. */
    struct burst burst;
    struct crash_cleanup cleanup;
    enum crash_wait wait;
    struct crash_mark *mark;       /* What the wait is for, or NULL. */
    char digest[DIGEST_TEXT_SIZE]; /* That names `mark`. */
    struct delivery *isolated;     /* During WAIT_ISOLATION. */

    bool is_awaited; /* By another listener, while this one is `isolating`. */
    instant alone_until;
    struct timer poll;
    struct timer quiet;
    struct deferred_call advance;
};

/* `check` starts as zeros. */
void crash_check_init(struct crash_check *check, warren_listener *listener,
                      const struct crash_check_events *events);

/* For every delivery as it arrives. Each redelivery is later given to crash_check_note_release. */
void crash_check_note_arrival(struct crash_check *check, const struct delivery *delivery);
void crash_check_note_release(struct crash_check *check, const struct delivery *delivery,
                              bool comes_again);

/* Holds a delivery that is about to start, behind any others, until it passes or rejects it. */
void crash_check_add(struct crash_check *check, struct delivery *delivery);

static inline bool crash_check_is_idle(const struct crash_check *check) {
    return check->wait == WAIT_NOTHING && STAILQ_EMPTY(&check->waiting);
}

void crash_check_recall(struct crash_check *check);

#endif
