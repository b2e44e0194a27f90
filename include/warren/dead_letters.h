/* Looking at the messages that were given up, sending them back, and dropping them.
 *
 * `name` is that of a shared queue or a service, or what `retry.dead_letters` says. Each function
 * goes through the letters that are there when it starts, oldest first, and returns when it is
 * done. The node's timeout applies to each answer of the broker. Letters that one of these holds
 * are hidden from the others until it returns. */
#ifndef WARREN_DEAD_LETTERS_H
#define WARREN_DEAD_LETTERS_H

#include <warren/message.h>
#include <warren/node.h>

WARREN_BEGIN_API

/* All of it is borrowed until the callback returns. What a letter does not say is "" or 0. */
typedef struct warren_dead_letter {
    warren_message *message; /* With the headers that say how it failed. */
    const char *topic;       /* The routing key that it was first sent with. */
    const char *queue;       /* Where it failed: the whole name at the broker. */
    const char *reason;      /* For its last failure. */
    unsigned attempts;       /* Those that failed. */
    int64_t time_ms;         /* When it was given up, since the epoch. */
} warren_dead_letter;

/* Runs on the calling thread. Each use says what its result means. */
typedef bool warren_dead_letter_callback(const warren_dead_letter *letter, void *state);

typedef struct warren_dead_letter_options {
    uint64_t count;                      /* Stops after this many. Default: all. */
    warren_dead_letter_callback *filter; /* False leaves a letter where it is, and uncounted. */
    void *state;                         /* For both callbacks. */
    WARREN_RESERVED;
} warren_dead_letter_options;

/* Shows each letter to `visit`, until that returns false. All stay, in their order. */
bool warren_dead_letters_list(warren_node *node, const char *name,
                              warren_dead_letter_callback *visit,
                              const warren_dead_letter_options *options, warren_error *error);

/* Sends each letter to the queue where it failed, with all its attempts ahead of it again. A letter
 * is removed only once that queue has the copy. One that cannot go back stays; the others still go,
 * and the error is the first, with a count. `replayed` may be NULL, and is set on failure too. */
bool warren_dead_letters_replay(warren_node *node, const char *name,
                                const warren_dead_letter_options *options, uint64_t *replayed,
                                warren_error *error);

/* Drops letters for good. `removed` may be NULL, and is set on failure too. */
bool warren_dead_letters_purge(warren_node *node, const char *name,
                               const warren_dead_letter_options *options, uint64_t *removed,
                               warren_error *error);

WARREN_END_API

#endif
