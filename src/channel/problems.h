/* What is not working on a connection that is up: a consumer that cannot consume, or a declaration
 * that is missing. The node's state and its report show them. The I/O thread owns them. */
#ifndef CHANNEL_PROBLEMS_H
#define CHANNEL_PROBLEMS_H

#include "core/loop.h"

/* Embedded in the part that may have a problem. Zero it. */
struct problem {
    const warren_error *error; /* Names the part and the cause. NULL while all is well. */
    TAILQ_ENTRY(problem) link;
};

struct problems {
    TAILQ_HEAD(, problem) list; /* Oldest first. */
    struct loop *loop;
    struct deferred_call changed; /* Its owner fills in `run`. */
};

/* `error` is copied. NULL ends the problem. */
void problem_set(struct problems *problems, struct problem *problem, const warren_error *error);

#endif
