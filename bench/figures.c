/* The baselines' clock, their samples of latency, and their report. */
#include "figures.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

enum { MOST_SAMPLES = 4096 };

static long total;
static unsigned stride; /* One message in two to this power is timed. */
static double *samples; /* When it was sent; later, how long it took. A worker shares them. */
static double started_us;

static double now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

bool figures_prepare(long count) {
    total = count;
    while ((count - 1) >> stride >= MOST_SAMPLES)
        stride++;
    samples = mmap(NULL, MOST_SAMPLES * sizeof *samples, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return samples != MAP_FAILED;
}

void figures_start(void) {
    started_us = now_us();
}

static bool is_sampled(long number) {
    return number >> stride << stride == number;
}

void figures_note_sent(long number) {
    if (is_sampled(number))
        samples[number >> stride] = now_us();
}

void figures_note_arrived(long number) {
    if (is_sampled(number))
        samples[number >> stride] = now_us() - samples[number >> stride];
}

static double cpu_us(const struct rusage *usage) {
    return (double)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1e6 +
           (double)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec);
}

static int compare_samples(const void *left, const void *right) {
    const double first = *(const double *)left;
    const double second = *(const double *)right;
    return (first > second) - (first < second);
}

void figures_print(void) {
    const double seconds = (now_us() - started_us) / 1e6;
    struct rusage own;
    struct rusage worker;
    getrusage(RUSAGE_SELF, &own);
    getrusage(RUSAGE_CHILDREN, &worker);
    const size_t count = (size_t)((total - 1) >> stride) + 1;
    qsort(samples, count, sizeof *samples, compare_samples);
    printf("{\"per_second\": %.0f, \"cpu_us_per_message\": %.2f, \"p50_us\": %.1f, "
           "\"p99_us\": %.1f, \"peak_kib\": %ld}\n",
           (double)total / seconds, (cpu_us(&own) + cpu_us(&worker)) / (double)total,
           samples[(count * 50 - 1) / 100], samples[(count * 99 - 1) / 100],
           own.ru_maxrss > worker.ru_maxrss ? own.ru_maxrss : worker.ru_maxrss);
}
