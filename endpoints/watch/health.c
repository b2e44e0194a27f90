/* Telling from a process's pulse how busy it is and whether it is stuck. The I/O thread owns the
 * process's chart. */
#include "endpoints/watch/health.h"

#include <math.h>

static double seconds(int64_t ns) {
    return (double)ns / NS_PER_SECOND;
}

static void raise_to(int64_t *counter, int64_t value) {
    if (*counter < value)
        *counter = value;
}

/* How long the present callback has been seen to run. */
static int64_t follow_progress(warren_process *process, instant now) {
    struct chart *chart = &process->chart;
    const uint64_t beats = pulse_beats(&process->control.pulse);
    if (beats != chart->beats || !pulse_is_busy(&process->control.pulse) || !chart->beats_seen) {
        chart->beats = beats;
        chart->beats_seen = now;
    }
    return now - chart->beats_seen;
}

static void note_stuck(warren_process *process, bool is_stuck) {
    if (is_stuck && !process->chart.is_stuck)
        log_write(process_log(process), WARREN_LOG_WARNING, NULL,
                  "process \"%s\" is stuck: one callback has run for more than %u ms",
                  process->name, process->stuck_after_ms);
    else if (!is_stuck && process->chart.is_stuck)
        log_write(process_log(process), WARREN_LOG_WARNING, NULL,
                  "process \"%s\" is no longer stuck", process->name);
    process->chart.is_stuck = is_stuck;
}

warren_process_health health_of(warren_process *process) {
    struct chart *chart = &process->chart;
    const struct reading now = pulse_read(&process->control.pulse);
    const struct reading *oldest = &chart->readings[chart->next_reading];
    const struct reading since = oldest->at ? *oldest : (struct reading){process->opened};
    const int64_t in_callback = follow_progress(process, now.at);
    note_stuck(process, in_callback / NS_PER_MS >= process->stuck_after_ms);
    const double share = seconds(now.busy_ns - since.busy_ns) / seconds(now.at - since.at);
    raise_to(&chart->busy_ns, now.busy_ns);
    raise_to(&chart->idle_ns, now.at - process->opened - now.busy_ns);
    return (warren_process_health){
        .name = process->name,
        .id = process->id,
        .busy_seconds = seconds(chart->busy_ns),
        .idle_seconds = seconds(chart->idle_ns),
        .saturation = fmin(fmax(share, 0), 1),
        .callback_seconds = seconds(in_callback),
        .is_stuck = chart->is_stuck,
    };
}

/* The second check-up leaves a program a second to finish opening its endpoints. */
static void note_unattended(warren_process *process) {
    if (pulse_beats(&process->control.pulse) == 0 && inbox_has_posts(&process->inbox) &&
        ++process->chart.unattended == 2)
        log_write(process_log(process), WARREN_LOG_WARNING, NULL,
                  "process \"%s\" has work waiting but no thread: call warren_process_start, "
                  "warren_process_run or warren_process_step",
                  process->name);
}

static void check_up(warren_process *process, void *unused) {
    struct chart *chart = &process->chart;
    chart->readings[chart->next_reading] = pulse_read(&process->control.pulse);
    chart->next_reading = (chart->next_reading + 1) % CHART_READINGS;
    health_of(process);
    note_unattended(process);
}

void health_check_up(warren_node *node) {
    processes_visit(node, check_up, NULL);
}
