/* Stopping a process on SIGINT and SIGTERM. Signals are the program's, so this state is global. */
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
} stopper;

static void on_signal(int number) {
    const int saved = errno;
    stopper.handlers_running++;
    warren_process_stop(stopper.process);
    stopper.handlers_running--;
    errno = saved;
}

static void install(struct handle *handle) {
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < LENGTH_OF(stop_signals); i++)
        sigaction(stop_signals[i], &action, &stopper.previous[i]);
}

static void give_up(void) {
    stopper.process = NULL;
    while (stopper.handlers_running)
        sched_yield();
    stopper.is_taken = false;
}

static void take_close_step(struct handle *handle, enum close_step step, instant deadline) {
    if (step != CLOSE_FREE)
        return;
    for (size_t i = 0; i < LENGTH_OF(stop_signals); i++)
        sigaction(stop_signals[i], &stopper.previous[i], NULL);
    give_up();
}

bool warren_process_stop_on_signals(warren_process *process, warren_error *error) {
    if (!handle_given(process, "process", error))
        return false;
    if (atomic_exchange(&stopper.is_taken, true))
        return stopper.process == process ||
               error_set(error, WARREN_WRONG_STATE, "another process already stops on signals");
    stopper.process = process;
    stopper.handle = (struct handle){.start = install, .close = take_close_step};
    if (control_reserve_for_run(process, error) && process_join(process, &stopper.handle, error))
        return true;
    give_up();
    return false;
}
