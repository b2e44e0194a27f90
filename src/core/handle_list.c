/*
 * The handles that are open on a node or a process. Safe on any thread: the list's lock guards its
 * state.
 */
#include "core/handle_list.h"

#include <stddef.h>

void handle_list_init(struct handle_list *handles) {
    *handles = (struct handle_list){.pins = {1}};
    pthread_mutex_init(&handles->lock, NULL);
    TAILQ_INIT(&handles->handles);
}

void handle_list_destroy(struct handle_list *handles) {
    pthread_mutex_destroy(&handles->lock);
}

bool handle_list_join(struct handle_list *handles, struct handle *handle) {
    pthread_mutex_lock(&handles->lock);
    const bool joined = !handles->sealed;
    if (joined)
        TAILQ_INSERT_TAIL(&handles->handles, handle, link);
    if (joined && handle->start)
        handle->start(handle);
    pthread_mutex_unlock(&handles->lock);
    return joined;
}

bool handle_list_leave(struct handle_list *handles, struct handle *handle) {
    pthread_mutex_lock(&handles->lock);
    const bool left = !handles->closing;
    if (left)
        TAILQ_REMOVE(&handles->handles, handle, link);
    pthread_mutex_unlock(&handles->lock);
    return left;
}

instant close_deadline(enum close_step step, instant start, unsigned timeout_ms) {
    enum { WHOLE = 100 };
    static const int64_t percent[] = {
        [CLOSE_STOP] = 0,    [CLOSE_DRAIN] = 80, [CLOSE_FLUSH] = 88,
        [CLOSE_FINISH] = 92, [CLOSE_QUIT] = 96,  [CLOSE_FREE] = WHOLE,
    };
    return clock_add_ms(start, timeout_ms * percent[step] / WHOLE);
}

static void take_step(struct handle *handle, enum close_step step, instant deadline) {
    const unsigned bit = 1U << step;
    if (step <= CLOSE_DRAIN || handle->repeats_steps ||
        !(atomic_fetch_or(&handle->steps_taken, bit) & bit))
        handle->close(handle, step, deadline);
}

/* The handle stays in the list until the end, so that an owner that closes meanwhile also waits for
 * it. */
void handle_list_close_one(struct handle_list *handles, struct handle *handle,
                           unsigned timeout_ms) {
    /* A callback that runs during the close may ask for it again. */
    if (atomic_exchange(&handle->is_closing, true))
        return;
    const instant start = clock_now();
    for (enum close_step step = CLOSE_STOP; step < CLOSE_FREE; step++)
        take_step(handle, step, close_deadline(step, start, timeout_ms));
    if (handle_list_leave(handles, handle))
        handle->close(handle, CLOSE_FREE, 0);
}

/* Handles may still join while the lock is released, but none can leave. */
static void step_all(struct handle_list *handles, enum close_step step, instant deadline) {
    pthread_mutex_lock(&handles->lock);
    handles->closing = true;
    struct handle *handle = NULL;
    TAILQ_FOREACH(handle, &handles->handles, link) {
        pthread_mutex_unlock(&handles->lock);
        if (step == CLOSE_DRAIN || step == CLOSE_FLUSH)
            handle->close(handle, CLOSE_STOP, deadline); /* It may have joined late. */
        take_step(handle, step, deadline);
        pthread_mutex_lock(&handles->lock);
    }
    pthread_mutex_unlock(&handles->lock);
}

void handle_list_step(struct handle_list *handles, enum close_step step, instant deadline) {
    if (step == CLOSE_FLUSH) {
        pthread_mutex_lock(&handles->lock);
        handles->sealed = true;
        pthread_mutex_unlock(&handles->lock);
    }
    step_all(handles, step, deadline);
}

void handle_list_pin(struct handle_list *handles) {
    refcount_add(&handles->pins);
}

bool handle_list_unpin(struct handle_list *handles) {
    if (!refcount_drop(&handles->pins))
        return false;
    for (struct handle *handle = TAILQ_FIRST(&handles->handles); handle;) {
        struct handle *next = TAILQ_NEXT(handle, link);
        handle->close(handle, CLOSE_FREE, 0);
        handle = next;
    }
    return true;
}
