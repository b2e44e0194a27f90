/* The commands that bring a consumer's queue into being, kept so that they can run again after a
 * failure. It belongs to whoever is building it, and then to the consumer. */
#ifndef CHANNEL_DECLARATIONS_H
#define CHANNEL_DECLARATIONS_H

#include "transport/command.h"

#include <sys/queue.h>

/* A command whose `queue` is empty is about the consumer's own queue, whatever its name is then. */
struct declaration {
    struct command command;
    /* For a step that is added while the consumer runs: called once with its outcome. */
    void (*done)(void *waiter, const warren_error *error);
    void *waiter;
    TAILQ_ENTRY(declaration) link;
};

TAILQ_HEAD(declarations, declaration);

/* New, with its own reference to the command's arguments. */
struct declaration *declaration_new(const struct command *command, warren_error *error);
void declaration_free(struct declaration *declaration);

bool declarations_add(struct declarations *declarations, const struct command *command,
                      warren_error *error);

/* Takes a step that has succeeded: a binding is kept once, and an unbinding removes it. */
void declarations_record(struct declarations *declarations, struct declaration *declaration);

void declarations_clear(struct declarations *declarations);

#endif
