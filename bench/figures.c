/* The baselines' clock, their samples of latency, and their report. */
#include "figures.h"

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { MOST_SAMPLES = 4096, NS_PER_SECOND = 1000000000 };

/* In memory that a worker shares. */
static struct {
    long total;
    long rate;
    unsigned stride; /* One message in two to this power is timed. */
    int64_t started_ns;
    int64_t ended_ns;
    int64_t samples[MOST_SAMPLES]; /* When it was sent; later, how long it took. */
} * run;

static int run_descriptor;
/* On its own cache line, so that counting does not slow a sender in the same program. */
static struct { _Alignas(64) long count; } arrived;

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

bool figures_attach(int descriptor) {
    run_descriptor = descriptor;
    run = mmap(NULL, sizeof *run, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    return run != MAP_FAILED;
}

bool figures_prepare(long count, long rate) {
    const int descriptor = memfd_create("figures", 0);
    if (descriptor < 0 || ftruncate(descriptor, sizeof *run) != 0 || !figures_attach(descriptor))
        return false;
    run->total = count;
    run->rate = rate;
    while ((count - 1) >> run->stride >= MOST_SAMPLES)
        run->stride++;
    return true;
}

int figures_descriptor(void) {
    return run_descriptor;
}

static bool is_sampled(long number) {
    return number >> run->stride << run->stride == number;
}

/* Returns the time at which message `number` is due. */
static int64_t sleep_until_due(long number) {
    const int64_t due_ns = run->started_ns + (int64_t)number * NS_PER_SECOND / run->rate;
    const struct timespec due = {due_ns / NS_PER_SECOND, due_ns % NS_PER_SECOND};
    prctl(PR_SET_TIMERSLACK, 1); /* The default would add 50 us to each latency. */
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL) == EINTR)
        continue;
    return due_ns;
}

void figures_note_sent(long number) {
    if (number == 0)
        run->started_ns = now_ns();
    const int64_t due_ns = run->rate ? sleep_until_due(number) : 0;
    if (is_sampled(number))
        run->samples[number >> run->stride] = due_ns ? due_ns : now_ns();
}

void figures_note_arrived(long number) {
    if (is_sampled(number))
        run->samples[number >> run->stride] = now_ns() - run->samples[number >> run->stride];
    if (++arrived.count == run->total)
        run->ended_ns = now_ns();
}

static double cpu_us(const struct rusage *usage) {
    return (double)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1e6 +
           (double)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec);
}

static int compare_samples(const void *left, const void *right) {
    const int64_t first = *(const int64_t *)left;
    const int64_t second = *(const int64_t *)right;
    return (first > second) - (first < second);
}

static double percentile_us(size_t count, size_t percent) {
    const int64_t ns = run->samples[(count * percent - 1) / 100];
    return (double)ns / 1e3;
}

void figures_print(void) {
    const double seconds = (double)(run->ended_ns - run->started_ns) / NS_PER_SECOND;
    const double total = (double)run->total;
    struct rusage own;
    struct rusage worker;
    getrusage(RUSAGE_SELF, &own);
    getrusage(RUSAGE_CHILDREN, &worker);
    const size_t count = (size_t)((run->total - 1) >> run->stride) + 1;
    qsort(run->samples, count, sizeof *run->samples, compare_samples);
    printf("{\"per_second\": %.0f, \"cpu_us_per_message\": %.2f, \"p50_us\": %.1f, "
           "\"p99_us\": %.1f, \"peak_kib\": %ld}\n",
           total / seconds, (cpu_us(&own) + cpu_us(&worker)) / total, percentile_us(count, 50),
           percentile_us(count, 99),
           own.ru_maxrss > worker.ru_maxrss ? own.ru_maxrss : worker.ru_maxrss);
    fflush(stdout);
}
