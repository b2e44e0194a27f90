/* The commands that bring a consumer's queue into being. It belongs to its consumer's thread. */
#include "channel/recipe.h"

#include "core/error.h"

#include <stdlib.h>
#include <string.h>

struct step *step_new(const struct command *command, warren_error *error) {
    struct step *step = allocate(sizeof *step, error);
    if (!step)
        return NULL;
    *step = (struct step){.command = *command};
    json_incref(command->arguments);
    return step;
}

void step_free(struct step *step) {
    json_decref(step->command.arguments);
    free(step);
}

bool recipe_add(struct recipe *recipe, const struct command *command, warren_error *error) {
    struct step *step = step_new(command, error);
    if (step)
        TAILQ_INSERT_TAIL(recipe, step, link);
    return step != NULL;
}

/* Whether `change` repeats `kept` or undoes it. */
static bool replaces(const struct command *change, const struct command *kept) {
    const enum command_kind kind = change->kind == COMMAND_UNBIND ? COMMAND_BIND : change->kind;
    return kept->kind == kind && strcmp(kept->key, change->key) == 0 &&
           strcmp(kept->exchange, change->exchange) == 0 && strcmp(kept->queue, change->queue) == 0;
}

void recipe_record(struct recipe *recipe, struct step *step) {
    const bool is_removal = step->command.kind == COMMAND_UNBIND;
    bool is_known = false;
    for (struct step *kept = TAILQ_FIRST(recipe), *next = NULL; kept; kept = next) {
        next = TAILQ_NEXT(kept, link);
        if (!replaces(&step->command, &kept->command))
            continue;
        is_known = true;
        if (is_removal) {
            TAILQ_REMOVE(recipe, kept, link);
            step_free(kept);
        } else if (kept->command.passive) {
            /* Looking for a queue would not bring it back. */
            const struct command look = kept->command;
            kept->command = step->command;
            step->command = look;
        }
    }
    if (is_removal || is_known)
        step_free(step);
    else
        TAILQ_INSERT_TAIL(recipe, step, link);
}

void recipe_clear(struct recipe *recipe) {
    for (struct step *step = TAILQ_FIRST(recipe), *next = NULL; step; step = next) {
        next = TAILQ_NEXT(step, link);
        step_free(step);
    }
    TAILQ_INIT(recipe);
}
