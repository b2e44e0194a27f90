/* How the baselines report, in the form of `warren bench --json`. */
#ifndef BENCH_FIGURES_H
#define BENCH_FIGURES_H

#include <stdio.h>
#include <sys/resource.h>
#include <time.h>

static inline double now_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline double cpu_us(const struct rusage *usage) {
    return (double)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1e6 +
           (double)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec);
}

/* For `count` messages since `started`, with any child that has been waited for. */
static inline void print_figures(long count, double started) {
    const double seconds = now_seconds() - started;
    struct rusage own;
    struct rusage worker;
    getrusage(RUSAGE_SELF, &own);
    getrusage(RUSAGE_CHILDREN, &worker);
    printf("{\"per_second\": %.0f, \"cpu_us_per_message\": %.2f, \"peak_kib\": %ld}\n",
           (double)count / seconds, (cpu_us(&own) + cpu_us(&worker)) / (double)count,
           own.ru_maxrss > worker.ru_maxrss ? own.ru_maxrss : worker.ru_maxrss);
}

#endif
