/* How the baselines measure and report, in the form of `warren bench --json`. */
#ifndef BENCH_FIGURES_H
#define BENCH_FIGURES_H

#include <stdbool.h>

/* For a run of `count` messages, numbered from 0, at `rate` a second. A rate of 0 means as fast as
 * possible. Call it before starting a worker. */
bool figures_prepare(long count, long rate);

/* A worker that is not a fork inherits this descriptor, and passes it to figures_attach. */
int figures_descriptor(void);
bool figures_attach(int descriptor);

/* Message 0 starts the run. At a fixed rate this first sleeps until the message is due, and notes
 * that time, so a stall counts for each late message. */
void figures_note_sent(long number);

/* One thread notes all arrivals, in any order. The last ends the run. */
void figures_note_arrived(long number);

/* Counts the CPU and memory of any child that has been waited for. */
void figures_print(void);

#endif
