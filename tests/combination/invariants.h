/* What must hold whatever the seed. A failure starts with the name of what was broken. */
#ifndef COMBINATION_INVARIANTS_H
#define COMBINATION_INVARIANTS_H

#include "combination/worker.h"

/* A run in which nothing happens for this long will not finish. */
enum { STALL_MS = PATIENCE_MS / 3 };

/* The first message that was sent and is not yet handled, queued, dead or answered; else 0. */
int first_unaccounted_message(void);

/* Waits for the worker to hold no more than its window allows, or with `is_idle` nothing. */
void expect_memory_in_window(const struct worker *worker, bool is_idle);

/* Judges the history of a run that has ended. */
void check_history(void);

#endif
