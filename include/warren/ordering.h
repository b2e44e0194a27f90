/* Puts numbered messages back in order, per source, and drops duplicates.
 *
 * Each source numbers its messages from 1. A Warren publisher that restarts is a new source. If a
 * sender keeps its source name and counts from 1 again, its messages are taken for duplicates. A
 * message without a number is passed on at once.
 *
 * To order what an endpoint receives, see warren_dispatch_options in listener.h. */
#ifndef WARREN_ORDERING_H
#define WARREN_ORDERING_H

#include <warren/message.h>
#include <warren/process.h>

WARREN_BEGIN_API

/* A reordering buffer. It holds the next expected number of each source, and the messages that wait
 * behind gaps. */
typedef struct warren_ordering warren_ordering;

/* What to do when a gap times out, or when the messages behind it exceed a limit. */
typedef enum warren_gap_policy {
    /* Go on without the missing messages. If they arrive later, they are late: a listener sends
     * them to the dead letters or to its handler, and a standalone ordering drops them. */
    WARREN_GAP_SKIP,
    /* Keep waiting. At a limit, accept no more messages that would have to wait. */
    WARREN_GAP_WAIT,
    WARREN_GAP_FAIL, /* Stop permanently. A listener returns all its messages to the queue. */
} warren_gap_policy;

/* A range of missing messages. It is borrowed until the callback returns. */
typedef struct warren_gap {
    const char *source; /* The source whose messages are missing. */
    int64_t first;      /* The first missing number. */
    int64_t last;       /* The last missing number. It equals `first` if only one is missing. */
    warren_gap_policy policy; /* The policy that is applied to this gap. */
    bool is_full;             /* True if a limit was exceeded, false if the gap timed out. */
} warren_gap;

/* Called when a gap times out, or when the messages behind it exceed a limit. */
typedef void warren_gap_callback(const warren_gap *gap, void *state);

/* Returns the message's number, or 0 if it has none. `*source` starts as "". The function may set
 * it to a name of up to WARREN_NAME_MAX bytes, which must live as long as the message. */
typedef int64_t warren_number_function(warren_message *message, const char **source, void *state);

typedef struct warren_ordering_options {
    warren_gap_policy policy; /* Default WARREN_GAP_SKIP. */
    unsigned gap_timeout_ms;  /* How long to wait for a missing message. Default 5 s. */
    /* The most messages held behind gaps, over all sources. Default 1,024. */
    unsigned max_messages;
    /* The most sources remembered. Past it, the one that has been idle longest is forgotten.
     * Default 1,024. */
    unsigned max_sources;
    size_t max_bytes; /* The most bytes in the bodies of held messages. Default 64 MiB. */
    /* Starts each source at the first number that arrives. By default a source starts at 1, and the
     * numbers before its first message are a gap. */
    bool join_late;
    /* Reads a message's number and source. Default: read the headers `seq` and `source`. */
    warren_number_function *number;
    warren_gap_callback *on_gap; /* Reports gaps. Default: a warning in the node's log. */
    void *state;                 /* Passed to the callbacks. */
    WARREN_RESERVED;
} warren_ordering_options;

typedef struct warren_ordering_stats {
    uint64_t delivered; /* Messages passed on, with or without a number. */
    /* Messages dropped as duplicates. A standalone ordering also counts late ones here. */
    uint64_t duplicates;
    uint64_t skipped;      /* Numbers that were skipped. */
    uint64_t held;         /* Messages held now. */
    uint64_t held_bytes;   /* Bytes in the bodies of the messages held now. */
    uint64_t sources;      /* Sources remembered now. */
    uint64_t late;         /* Messages that arrived after their number was skipped. */
    uint64_t reserved[11]; /* See WARREN_RESERVED. */
} warren_ordering_stats;

/* Receives each message in order. `message` is borrowed until the callback returns. */
typedef void warren_ordered_callback(warren_message *message, void *state);

/* Returns a new ordering. `process` runs the gap timers, and needs no node. */
warren_ordering *warren_ordering_open(warren_process *process, warren_ordered_callback *callback,
                                      const warren_ordering_options *options, warren_error *error);

/* Closes the ordering and drops the messages that it holds. */
void warren_ordering_close(warren_ordering *ordering);

/* Adds a message to the ordering. Takes `message`. Call this on the process's control thread, or
 * while no thread runs the process.
 *
 * Before this returns, the callback receives every message that is now in order. If the callback
 * itself pushes, those messages follow as soon as that callback returns.
 *
 * Under WARREN_GAP_WAIT, a push fails with WARREN_FULL at a limit, but the missing message is
 * always accepted. After WARREN_GAP_FAIL has stopped the ordering, a push fails with
 * WARREN_WRONG_STATE. */
bool warren_ordering_push(warren_ordering *ordering, warren_message *message, warren_error *error);

/* Returns a copy of the ordering's counts. */
warren_ordering_stats warren_ordering_get_stats(const warren_ordering *ordering);

WARREN_END_API

#endif
