/* What the baselines share: their checks, their numeric arguments and their forked worker. */
#ifndef BENCH_BASELINE_H
#define BENCH_BASELINE_H

#include <stdbool.h>

enum { BASELINE_MAX_COUNT = 100000000 };

__attribute__((noreturn)) void baseline_fail(const char *action);

/* Ends the program if `action` did not succeed. */
static inline void need(bool succeeded, const char *action) {
    if (!succeeded)
        baseline_fail(action);
}

/* Ends the program unless `word` is a number from `least` to `most`. */
long baseline_number(const char *word, long least, long most);

/* Forks, so call it before any thread exists. The child runs `work` and exits, or ends with its
 * parent. Returns the value that `work` gives to baseline_report_ready. */
int baseline_start_worker(void (*work)(void));
void baseline_report_ready(int value);

/* Ends the program if the worker failed. */
void baseline_wait_for_worker(void);

#endif
