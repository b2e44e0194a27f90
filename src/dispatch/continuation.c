/*
 * A continuation is a callback that runs on a given process once a future is done. Any thread may
 * attach one. That process's control thread runs and frees it.
 */
#include "core/container.h"
#include "core/error.h"
#include "dispatch/future.h"
#include "dispatch/process.h"

#include <stdlib.h>

struct continuation {
    struct handle handle;
    struct watcher watcher;
    struct work work;
    warren_future *future;
    warren_process *process;
    warren_conversation *conversation;
    warren_result_callback *callback;
    void *state;
    bool is_reported; /* The future's `on_continuation` knows that it waits. */
};

static void destroy(struct continuation *continuation) {
    warren_future_release(continuation->future);
    warren_conversation_release(continuation->conversation);
    free(continuation);
}

static void run(struct work *work) {
    struct continuation *continuation = CONTAINER_OF(work, struct continuation, work);
    warren_future *future = continuation->future;
    if (continuation->is_reported)
        future->type->on_continuation(future, continuation->process, false);
    warren_conversation *outer = conversation_swap(continuation->conversation);
    if (warren_future_is_done(future)) {
        const warren_error *error = future_outcome(future);
        continuation->callback(future->result, error, continuation->state);
    } else {
        warren_error closed;
        error_set(&closed, WARREN_CLOSED, "process \"%s\" closed before the future was done",
                  continuation->process->name);
        continuation->callback(NULL, &closed, continuation->state);
    }
    conversation_swap(outer);
    if (handle_list_leave(&continuation->process->handles, &continuation->handle))
        destroy(continuation);
}

static void post(struct watcher *watcher) {
    struct continuation *continuation = CONTAINER_OF(watcher, struct continuation, watcher);
    warren_future *future = continuation->future;
    continuation->is_reported = future->type->on_continuation && warren_future_is_done(future);
    if (continuation->is_reported)
        future->type->on_continuation(future, continuation->process, true);
    process_post(continuation->process, &continuation->work);
}

static void start(struct handle *handle) {
    struct continuation *continuation = CONTAINER_OF(handle, struct continuation, handle);
    future_watch(continuation->future, &continuation->watcher);
}

static void take_close_step(struct handle *handle, enum close_step step, instant deadline) {
    struct continuation *continuation = CONTAINER_OF(handle, struct continuation, handle);
    if (step == CLOSE_FINISH && future_unwatch(continuation->future, &continuation->watcher))
        post(&continuation->watcher);
    else if (step == CLOSE_FREE)
        destroy(continuation);
}

bool warren_future_then(warren_future *future, warren_process *process,
                        warren_result_callback *callback, void *state, warren_error *error) {
    if (!handle_given(future, "future", error) || !handle_given(process, "process", error) ||
        !callback_given(callback, error) || !process_expect_callbacks(process, error))
        return false;
    struct continuation *continuation = allocate(sizeof *continuation, error);
    if (!continuation)
        return false;
    *continuation = (struct continuation){
        .handle = {.start = start, .close = take_close_step},
        .watcher.notify = post,
        .work.run = run,
        .future = warren_future_ref(future),
        .process = process,
        .conversation = warren_conversation_ref(warren_conversation_current()),
        .callback = callback,
        .state = state,
    };
    if (process_join(process, &continuation->handle, error))
        return true;
    destroy(continuation);
    return false;
}
