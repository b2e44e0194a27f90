/* Prints a finished benchmark's rate, CPU time and latency. Main thread. */
#include "benchmark.h"
#include "output.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

static double cpu_us(const struct rusage *usage) {
    return (double)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1e6 +
           (double)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec);
}

static int compare_samples(const void *left, const void *right) {
    const int64_t first = *(const int64_t *)left;
    const int64_t second = *(const int64_t *)right;
    return (first > second) - (first < second);
}

static double percentile_us(const struct benchmark_progress *progress, size_t count,
                            size_t percent) {
    const int64_t ns = progress->sampled_ns[(count * percent - 1) / 100];
    return (double)ns / 1e3;
}

bool benchmark_print_results(const struct benchmark *benchmark) {
    const struct benchmark_settings *settings = &benchmark_settings;
    struct benchmark_progress *progress = benchmark->progress;
    struct rusage own;
    struct rusage worker;
    getrusage(RUSAGE_SELF, &own);
    getrusage(RUSAGE_CHILDREN, &worker);
    const double done = (double)progress->done;
    const double seconds = (double)(progress->ended_ns - benchmark->started_ns) / NS_PER_SECOND;
    const size_t samples = ((settings->count - 1) >> benchmark->sample_shift) + 1;
    qsort((void *)progress->sampled_ns, samples, sizeof(int64_t), compare_samples);
    printf(settings->json
               ? "{\"count\": %" PRIu64 ", \"window\": %" PRIu64 ", \"size\": %" PRIu64
                 ", \"per_second\": %.0f, \"cpu_us_per_message\": %.2f, \"p50_us\": %.1f, "
                 "\"p99_us\": %.1f, \"peak_kib\": %ld}\n"
               : "%" PRIu64 " messages, %" PRIu64 " in flight, %" PRIu64 " bytes each\n"
                 "%.0f a second, %.2f us of CPU each, latency p50 %.1f us, p99 %.1f us, "
                 "%ld KiB at most\n",
           settings->count, settings->window, settings->size, done / seconds,
           (cpu_us(&own) + cpu_us(&worker)) / done, percentile_us(progress, samples, 50),
           percentile_us(progress, samples, 99),
           own.ru_maxrss > worker.ru_maxrss ? own.ru_maxrss : worker.ru_maxrss);
    return output_flush();
}
