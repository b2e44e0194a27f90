/* The commands that declare and bind a queue or an exchange. One thread at a time owns a list. */
#include "channel/declarations.h"

#include "core/error.h"

#include <stdlib.h>
#include <string.h>

struct declaration *declaration_new(const struct command *command, warren_error *error) {
    struct declaration *declaration = allocate(sizeof *declaration, error);
    if (!declaration)
        return NULL;
    *declaration = (struct declaration){.command = *command};
    json_incref(command->arguments);
    return declaration;
}

void declaration_free(struct declaration *declaration) {
    json_decref(declaration->command.arguments);
    free(declaration);
}

bool declarations_add(struct declarations *declarations, const struct command *command,
                      warren_error *error) {
    struct declaration *declaration = declaration_new(command, error);
    if (declaration)
        TAILQ_INSERT_TAIL(declarations, declaration, link);
    return declaration != NULL;
}

/* Whether `change` repeats `kept` or undoes it. */
static bool replaces(const struct command *change, const struct command *kept) {
    const enum command_kind kind = change->kind == COMMAND_UNBIND ? COMMAND_BIND : change->kind;
    return kept->kind == kind && strcmp(kept->key, change->key) == 0 &&
           strcmp(kept->exchange, change->exchange) == 0 && strcmp(kept->queue, change->queue) == 0;
}

void declarations_record(struct declarations *declarations, struct declaration *declaration) {
    const bool is_removal = declaration->command.kind == COMMAND_UNBIND;
    bool is_known = false;
    for (struct declaration *kept = TAILQ_FIRST(declarations), *next = NULL; kept; kept = next) {
        next = TAILQ_NEXT(kept, link);
        if (!replaces(&declaration->command, &kept->command))
            continue;
        is_known = true;
        if (is_removal) {
            TAILQ_REMOVE(declarations, kept, link);
            declaration_free(kept);
        } else if (kept->command.passive) {
            /* A passive declaration would not restore the queue, so the newer one replaces it. */
            const struct command passive = kept->command;
            kept->command = declaration->command;
            declaration->command = passive;
        }
    }
    if (is_removal || is_known)
        declaration_free(declaration);
    else
        TAILQ_INSERT_TAIL(declarations, declaration, link);
}

void declarations_clear(struct declarations *declarations) {
    for (struct declaration *declaration = TAILQ_FIRST(declarations), *next = NULL; declaration;
         declaration = next) {
        next = TAILQ_NEXT(declaration, link);
        declaration_free(declaration);
    }
    TAILQ_INIT(declarations);
}
