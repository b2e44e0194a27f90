/* Puts numbered messages back in order, per source, and drops duplicates.
 *
 * A source counts from 1. A publisher that restarts is a new source; one that keeps its name and
 * counts from 1 again sends duplicates. A message without a number is passed on at once.
 * To order what an endpoint receives, see warren_dispatch_options in listener.h.
 */
#ifndef WARREN_ORDERING_H
#define WARREN_ORDERING_H

#include <warren/message.h>
#include <warren/process.h>

WARREN_BEGIN_API

/* One filter, with each source's place and the messages that wait behind gaps. */
typedef struct warren_ordering warren_ordering;

/* What happens once a gap has lasted for the timeout, or what waits behind it passes a limit. */
typedef enum warren_gap_policy {
    WARREN_GAP_SKIP, /* Go on without the missing messages. If they come later, they are dropped. */
    WARREN_GAP_WAIT, /* Keep waiting. At a limit, take no more of what would have to wait. */
    WARREN_GAP_FAIL, /* Stop for good. A listener hands all that it holds back to the broker. */
} warren_gap_policy;

/* Borrowed for the length of the callback. */
typedef struct warren_gap {
    const char *source;       /* Whose messages are missing. */
    int64_t first;            /* The missing numbers, both ends included. */
    int64_t last;             /* The same as `first` if one is missing. */
    warren_gap_policy policy; /* What is done about it. */
    bool is_full;             /* A limit was passed, rather than the timeout. */
} warren_gap;

/* Hears of a gap that has timed out or passed a limit. */
typedef void warren_gap_callback(const warren_gap *gap, void *state);

/* Returns the message's number, or 0 if it has none. It may point `*source`, which starts as "",
 * at a name of up to WARREN_NAME_MAX bytes that lives as long as the message. */
typedef int64_t warren_number_function(warren_message *message, const char **source, void *state);

typedef struct warren_ordering_options {
    warren_gap_policy policy; /* Default WARREN_GAP_SKIP. */
    unsigned gap_timeout_ms;  /* Default 5 s. */
    unsigned max_messages;    /* Held behind gaps, of all sources together. Default 1,024. */
    unsigned max_sources;     /* Remembered; the longest idle is forgotten. Default 1,024. */
    size_t max_bytes;         /* In the bodies that are held. Default 64 MiB. */
    /* A source starts at whichever number comes first. Otherwise those before it are a gap. */
    bool join_late;
    warren_number_function *number; /* Default: the headers `seq` and `source`. */
    warren_gap_callback *on_gap;    /* Default: a warning in the node's log. */
    void *state;                    /* For the callbacks. */
    WARREN_RESERVED;
} warren_ordering_options;

typedef struct warren_ordering_stats {
    uint64_t delivered;  /* Passed on, with or without a number. */
    uint64_t duplicates; /* Dropped, with those that came after they were skipped. */
    uint64_t skipped;    /* Numbers that were given up. */
    uint64_t held;       /* Now, as are the next two. */
    uint64_t held_bytes; /* In their bodies. */
    uint64_t sources;    /* That are remembered. */
    WARREN_RESERVED;
} warren_ordering_stats;

/* `message` is borrowed for the length of the callback. */
typedef void warren_ordered_callback(warren_message *message, void *state);

/* New. `process` times the gaps, and may stand alone. */
warren_ordering *warren_ordering_open(warren_process *process, warren_ordered_callback *callback,
                                      const warren_ordering_options *options, warren_error *error);

/* Drops what it holds. */
void warren_ordering_close(warren_ordering *ordering);

/* Takes `message`. Call it on the process's control thread, or while no thread runs the process.
 *
 * An ordering is a filter and not a queue: the callback gets all that is now in order before this
 * returns or, if the callback itself pushes, right after that callback.
 * Fails with WARREN_FULL at a limit under WARREN_GAP_WAIT, though never for the missing message,
 * and with WARREN_WRONG_STATE once WARREN_GAP_FAIL has struck. */
bool warren_ordering_push(warren_ordering *ordering, warren_message *message, warren_error *error);

/* A copy of its counts. */
warren_ordering_stats warren_ordering_get_stats(const warren_ordering *ordering);

WARREN_END_API

#endif
