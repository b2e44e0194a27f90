/* What transactional handlers commit, in the SQLite file that all workers share. */
#ifndef COMBINATION_EFFECTS_H
#define COMBINATION_EFFECTS_H

#include "database/store.h"

/* These four are for the main thread, or the one that closes a worker. */
void effects_open(void);
struct store effects_attach(warren_process *process);
void effects_detach(struct store store);

/* After all workers have closed: compares the file with the history. */
void effects_check(void);

/* In a handler. Each run adds a row and an outbox message, whatever its verdict will be. */
void effects_add(int number);

/* The transaction of a worker that has crashed never commits. */
void effects_abandon(void);

#endif
