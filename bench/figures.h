/* How the baselines measure and report, in the form of `warren bench --json`. */
#ifndef BENCH_FIGURES_H
#define BENCH_FIGURES_H

#include <stdbool.h>

/* For a run of `count` messages, numbered from 0. Call it before forking a worker. */
bool figures_prepare(long count);

void figures_start(void);

/* One thread notes each end. The message itself orders the two. */
void figures_note_sent(long number);
void figures_note_arrived(long number);

/* Counts the CPU and memory of any child that has been waited for. */
void figures_print(void);

#endif
