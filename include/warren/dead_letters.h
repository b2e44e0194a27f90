/* Listing, replaying and purging dead letters.
 *
 * `name` is the name of a named queue or a service, or the value of `retry.dead_letters`. Each
 * function goes through the dead letters that exist when it starts, oldest first, and returns when
 * it is done. The node's timeout applies to each answer from the broker.
 *
 * On a classic queue, a function does not see the dead letters that another one holds. On a quorum
 * queue they take turns, and each first reads the whole queue and publishes it again, so that the
 * broker's delivery limit drops nothing. That needs the configure and write permissions too. */
#ifndef WARREN_DEAD_LETTERS_H
#define WARREN_DEAD_LETTERS_H

#include <warren/message.h>
#include <warren/node.h>

WARREN_BEGIN_API

/* One dead letter, borrowed until the callback returns. A value that it lacks is "" or 0. If the
 * broker made it, the values are from its x-death header. The reason is then "rejected", "expired",
 * "maxlen" or "delivery_limit", and `attempts` counts the deaths for that reason in that queue. */
typedef struct warren_dead_letter {
    warren_message *message; /* The message, with headers that say how it failed. */
    const char *topic;       /* The routing key that it was first sent with. */
    const char *queue;       /* The full name of the queue where it failed. */
    const char *reason;      /* The reason for its last failure. */
    unsigned attempts;       /* The number of failed attempts. */
    int64_t time_ms;         /* When it became a dead letter, since the epoch. */
    const char *id;       /* 16 hexadecimal digits. It stays the same until the letter is gone. */
    const char *exchange; /* The exchange that it was first sent to. */
} warren_dead_letter;

/* Runs on the calling thread. For the meaning of its result, see `filter` and `visit` below. */
typedef bool warren_dead_letter_callback(const warren_dead_letter *letter, void *state);

typedef struct warren_dead_letter_options {
    uint64_t count; /* The most dead letters to process. Default: all. */
    /* If this returns false, the dead letter stays in place and is not counted. */
    warren_dead_letter_callback *filter;
    void *state; /* Passed to both callbacks. */
    /* Only the dead letters that have one of these as their `id`, or as their message's id. Ends
     * with NULL. If one matches nothing, the rest are still processed, and the function then fails
     * with WARREN_NOT_FOUND. Default: any id. */
    const char *const *ids;
    /* `name` is the whole name of a queue that a dead-letter exchange fills. See foreign-queues.md.
     */
    bool foreign;
    uint64_t reserved[10]; /* See WARREN_RESERVED. */
} warren_dead_letter_options;

/* Calls `visit` for each dead letter, until it returns false. The dead letters stay, in order. */
bool warren_dead_letters_list(warren_node *node, const char *name,
                              warren_dead_letter_callback *visit,
                              const warren_dead_letter_options *options, warren_error *error);

/* Sends each dead letter to the queue where it failed, with its attempt count reset. A dead letter
 * is removed only after that queue has the copy. If one cannot be sent back, it stays and the
 * replay continues. `error` then has the first failure and the number of failures. `replayed` may
 * be NULL, and is set even on failure. */
bool warren_dead_letters_replay(warren_node *node, const char *name,
                                const warren_dead_letter_options *options, uint64_t *replayed,
                                warren_error *error);

/* Deletes dead letters permanently. `removed` may be NULL, and is set even on failure. */
bool warren_dead_letters_purge(warren_node *node, const char *name,
                               const warren_dead_letter_options *options, uint64_t *removed,
                               warren_error *error);

WARREN_END_API

#endif
