/* The commands that bring a consumer's queue into being, kept so that they can run again after a
 * failure. It belongs to whoever is building it, and then to the consumer. */
#ifndef CHANNEL_RECIPE_H
#define CHANNEL_RECIPE_H

#include "transport/command.h"

#include <sys/queue.h>

/* A command whose `queue` is empty is about the consumer's own queue, whatever its name is then. */
struct step {
    struct command command;
    /* For a step that is added while the consumer runs: called once with its outcome. */
    void (*done)(void *waiter, const warren_error *error);
    void *waiter;
    TAILQ_ENTRY(step) link;
};

TAILQ_HEAD(recipe, step);

/* New, with its own reference to the command's arguments. */
struct step *step_new(const struct command *command, warren_error *error);
void step_free(struct step *step);

bool recipe_add(struct recipe *recipe, const struct command *command, warren_error *error);

/* Takes a step that has succeeded: a binding is kept once, and an unbinding removes it. */
void recipe_record(struct recipe *recipe, struct step *step);

void recipe_clear(struct recipe *recipe);

#endif
