/*
 * Drives a process from the application's event_base. The thread that runs the base owns the event.
 */
#include "core/container.h"
#include "core/error.h"
#include "dispatch/process.h"

#include <event2/event.h>
#include <warren/libevent.h>

struct adapter {
    struct handle handle;
    struct event *readable;
};

static void step(evutil_socket_t descriptor, short what, void *process) {
    warren_process_step(process, NULL);
}

/* CLOSE_FREE may run on any thread, so the event is freed in the step before it. */
static void take_close_step(struct handle *handle, enum close_step close_step, instant deadline) {
    struct adapter *adapter = CONTAINER_OF(handle, struct adapter, handle);
    if (close_step == CLOSE_QUIT)
        event_free(adapter->readable);
    else if (close_step == CLOSE_FREE)
        free(adapter);
}

bool warren_process_use_libevent(warren_process *process, struct event_base *base,
                                 warren_error *error) {
    if (!handle_given(process, "process", error) || !handle_given(base, "event base", error))
        return false;
    if (process->is_basic)
        return error_set(error, WARREN_WRONG_STATE, "basic endpoints bring their own threads");
    const int descriptor = warren_process_fd(process, error);
    struct adapter *adapter = descriptor >= 0 ? allocate(sizeof *adapter, error) : NULL;
    if (!adapter)
        return false;
    *adapter = (struct adapter){
        .handle.close = take_close_step,
        .readable = event_new(base, descriptor, EV_READ | EV_PERSIST, step, process),
    };
    if (!adapter->readable || event_add(adapter->readable, NULL) != 0)
        error_set(error, WARREN_NO_RESOURCE, "the event base cannot take one more event");
    else if (process_join(process, &adapter->handle, error))
        return true;
    if (adapter->readable)
        event_free(adapter->readable);
    free(adapter);
    return false;
}
