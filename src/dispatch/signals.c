/*
 * Stops a process on SIGINT and SIGTERM. Signal handlers belong to the whole program, so this state
 * is global. Safe on any thread.
 */
#include "core/container.h"
#include "core/error.h"
#include "dispatch/control.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>

static const int stop_signals[] = {SIGINT, SIGTERM};

static struct {
    atomic_bool is_taken;
    _Atomic(warren_process *) process;
    atomic_uint handlers_running;
    struct handle handle;
    struct sigaction previous[LENGTH_OF(stop_signals)];
} stop_state;

static void on_signal(int number) {
    const int saved = errno;
    stop_state.handlers_running++;
    warren_process_stop(stop_state.process);
    stop_state.handlers_running--;
    errno = saved;
}

static void install(struct handle *handle) {
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < LENGTH_OF(stop_signals); i++)
        sigaction(stop_signals[i], &action, &stop_state.previous[i]);
}

static void release_stop_state(void) {
    stop_state.process = NULL;
    while (stop_state.handlers_running)
        sched_yield();
    stop_state.is_taken = false;
}

static void take_close_step(struct handle *handle, enum close_step step, instant deadline) {
    if (step != CLOSE_FREE)
        return;
    for (size_t i = 0; i < LENGTH_OF(stop_signals); i++)
        sigaction(stop_signals[i], &stop_state.previous[i], NULL);
    release_stop_state();
}

bool warren_process_stop_on_signals(warren_process *process, warren_error *error) {
    if (!handle_given(process, "process", error))
        return false;
    if (atomic_exchange(&stop_state.is_taken, true))
        return stop_state.process == process ||
               error_set(error, WARREN_WRONG_STATE, "another process already stops on signals");
    stop_state.process = process;
    stop_state.handle = (struct handle){.start = install, .close = take_close_step};
    if (control_reserve_for_run(process, error) && process_join(process, &stop_state.handle, error))
        return true;
    release_stop_state();
    return false;
}
