/* The commands that declare and bind a queue or an exchange, kept so that they can run again after
 * a failure. The thread that builds the set owns it, and later the I/O thread. */
#ifndef CHANNEL_DECLARATIONS_H
#define CHANNEL_DECLARATIONS_H

#include "channel/declaration_attempt.h"
#include "core/hash.h"

#include <sys/queue.h>

TAILQ_HEAD(declaration_list, declaration);

/* An empty `queue` in the command means the consumer's own queue, whose name may change. */
struct declaration {
    uint64_t arguments_hash; /* Tells apart bindings with the same key. Otherwise 0. */
    struct command command;
    struct declaration_attempt attempt;
    /* For a change to a running consumer. Called once, with its outcome. */
    void (*done)(void *waiter, const warren_error *error);
    void *waiter;
    bool prepares_next; /* A change whose failure is also that of the change behind it. */
    bool is_promised;   /* A change that nobody waits for, so it is kept even if it is refused. */

    enum { DECLARATION_NEW, DECLARATION_KEPT, DECLARATION_DROPPED } state;
    TAILQ_ENTRY(declaration) link; /* In `kept` or `changes`, or in a list of its maker's. */
    UT_hash_handle hh;
    bool is_sent;                       /* Its answer has yet to come. */
    struct declaration_list *queued_in; /* A list of a declaration_run, `refused`, or NULL. */
    TAILQ_ENTRY(declaration) queue_link;
};

struct declarations {
    struct declaration_list kept;    /* In the order in which they must run. */
    struct declaration *index;       /* Of `kept`, by kind and names. */
    size_t unindexed;                /* Those that the index had no memory for. */
    struct declaration_list changes; /* They wait to run for the first time. */
    struct declaration_list refused; /* Those of `kept` that wait for another attempt. */
};

/* Returns a new declaration, with its own reference to the command's arguments. */
struct declaration *declaration_new(const struct command *command, warren_error *error);
void declaration_free(struct declaration *declaration);

/* Moves it to the end of a list that uses `queue_link`, or out of any such list for NULL. */
void declaration_enqueue(struct declaration *declaration, struct declaration_list *list);

bool declaration_list_add(struct declaration_list *list, const struct command *command,
                          warren_error *error);
/* Removes and returns the first, or NULL. */
struct declaration *declaration_list_take(struct declaration_list *list);
void declaration_list_clear(struct declaration_list *list);

void declarations_init(struct declarations *declarations);

bool declarations_add(struct declarations *declarations, const struct command *command,
                      warren_error *error);

/* Takes a declaration that has succeeded. A duplicate is dropped, and an unbind removes its bind.
 * Returns the one that is kept for it, or NULL for an unbind. */
struct declaration *declarations_record(struct declarations *declarations,
                                        struct declaration *declaration);

/* Returns the kept declaration of that exchange, or NULL. */
struct declaration *declarations_find_exchange(const struct declarations *declarations,
                                               const char *name);

void declarations_clear(struct declarations *declarations);

#endif
