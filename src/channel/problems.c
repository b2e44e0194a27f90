/* What is not working on a connection that is up. The I/O thread owns the list. */
#include "channel/problems.h"

#include "core/error.h"

void problem_set(struct problems *problems, struct problem *problem, const warren_error *error) {
    if (!problem->error && !error)
        return;
    if (!problem->error)
        TAILQ_INSERT_TAIL(&problems->list, problem, link);
    if (!error)
        TAILQ_REMOVE(&problems->list, problem, link);
    error_free(problem->error);
    problem->error = error ? error_clone(error) : NULL;
    loop_defer(problems->loop, &problems->changed);
}
