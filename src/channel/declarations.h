/* The commands that declare and bind a queue or an exchange, kept so that they can run again after
 * a failure. The thread that builds the list owns it, and later the I/O thread. */
#ifndef CHANNEL_DECLARATIONS_H
#define CHANNEL_DECLARATIONS_H

#include "transport/command.h"

#include <sys/queue.h>

/* An empty `queue` in the command means the consumer's own queue, whose name may change. */
struct declaration {
    struct command command;
    /* For a declaration added to a running consumer. Called once, with its outcome. */
    void (*done)(void *waiter, const warren_error *error);
    void *waiter;
    TAILQ_ENTRY(declaration) link;
};

TAILQ_HEAD(declarations, declaration);

/* Returns a new declaration, with its own reference to the command's arguments. */
struct declaration *declaration_new(const struct command *command, warren_error *error);
void declaration_free(struct declaration *declaration);

bool declarations_add(struct declarations *declarations, const struct command *command,
                      warren_error *error);

/* Takes a declaration that has succeeded. A duplicate is dropped, and an unbind removes its bind.
 */
void declarations_record(struct declarations *declarations, struct declaration *declaration);

void declarations_clear(struct declarations *declarations);

#endif
