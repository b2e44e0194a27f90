/* Completes futures and waits for them. Safe on any thread: each future's lock guards its state. */
#include "dispatch/future.h"

#include "core/container.h"
#include "core/error.h"
#include "core/loop_borrow.h"
#include "core/message.h"
#include "core/thread.h"
#include "dispatch/task.h"

#include <stdlib.h>

void future_init(warren_future *future, const struct future_type *type) {
    *future = (warren_future){.refs = {1},
                              .type = type,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .is_refined = !type->refine && !type->source,
                              .refining = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&future->watchers);
}

static void free_future(warren_future *future) {
    free(future);
}

warren_future *warren_future_new(warren_error *error) {
    static const struct future_type plain = {.destroy = free_future};
    warren_future *future = allocate(sizeof *future, error);
    if (future)
        future_init(future, &plain);
    return future;
}

warren_future *warren_future_ref(warren_future *future) {
    if (future)
        refcount_add(&future->refs);
    return future;
}

static void destroy(void *argument) {
    warren_future *future = argument;
    attachment_list_clear(&future->attachments);
    warren_message_release(future->result);
    error_free(future->error);
    pthread_mutex_destroy(&future->lock);
    pthread_mutex_destroy(&future->refining);
    future->type->destroy(future);
}

void warren_future_release(warren_future *future) {
    if (!future || !refcount_drop(&future->refs))
        return;
    if (future->type->on_last_release)
        future->type->on_last_release(future);
    if (attachment_list_is_empty(&future->attachments))
        destroy(future);
    else
        loop_run_destructor(destroy, future);
}

void warren_future_attach(warren_future *future, warren_attachment *attachment) {
    attachment_list_add(future ? &future->attachments : NULL, attachment);
}

bool future_complete(warren_future *future, warren_message *result, const warren_error *error) {
    pthread_mutex_lock(&future->lock);
    const bool is_first = !future->is_done;
    if (is_first) {
        future->result = result;
        future->error = error ? error_clone(error) : NULL;
        atomic_store_explicit(&future->is_done, true, memory_order_release);
    }
    for (struct watcher *watcher = NULL; (watcher = TAILQ_FIRST(&future->watchers));) {
        TAILQ_REMOVE(&future->watchers, watcher, link);
        watcher->is_watching = false;
        watcher->notify(watcher);
    }
    pthread_mutex_unlock(&future->lock);
    if (!is_first)
        warren_message_release(result);
    return is_first;
}

/* Holds an extra reference, because the user's only one may belong to a waiter that drops it as
 * soon as the future is done. */
static bool complete_for_user(warren_future *future, warren_message *result,
                              const warren_error *error, bool is_cancel) {
    if (!future) {
        warren_message_release(result);
        return false;
    }
    warren_future_ref(future);
    const bool is_first = future_complete(future, result, error);
    if (is_first && is_cancel && future->type->cancel)
        future->type->cancel(future);
    warren_future_release(future);
    return is_first;
}

bool warren_future_resolve(warren_future *future, warren_message *result) {
    if (result)
        atomic_store(&result->sealed, true);
    if (!result || message_is_sound(result))
        return complete_for_user(future, result, NULL, false);
    warren_error fault;
    message_check(result, SIZE_MAX, &fault);
    warren_message_release(result);
    return complete_for_user(future, NULL, &fault, false);
}

bool warren_future_fail(warren_future *future, const warren_error *error) {
    warren_error unexplained;
    if (!error || error->kind == WARREN_OK) {
        error_set(&unexplained, WARREN_FAILED, "the future failed, and no reason was given");
        error = &unexplained;
    }
    return complete_for_user(future, NULL, error, false);
}

bool warren_future_cancel(warren_future *future) {
    warren_error cancelled;
    error_set(&cancelled, WARREN_CANCELLED, "it was cancelled");
    return complete_for_user(future, NULL, &cancelled, true);
}

bool warren_future_is_done(const warren_future *future) {
    return future && atomic_load_explicit(&future->is_done, memory_order_acquire);
}

void future_watch(warren_future *future, struct watcher *watcher) {
    pthread_mutex_lock(&future->lock);
    watcher->is_watching = !future->is_done;
    if (watcher->is_watching)
        TAILQ_INSERT_TAIL(&future->watchers, watcher, link);
    else
        watcher->notify(watcher);
    pthread_mutex_unlock(&future->lock);
}

bool future_unwatch(warren_future *future, struct watcher *watcher) {
    pthread_mutex_lock(&future->lock);
    const bool was_watching = watcher->is_watching;
    if (was_watching)
        TAILQ_REMOVE(&future->watchers, watcher, link);
    watcher->is_watching = false;
    pthread_mutex_unlock(&future->lock);
    return was_watching;
}

struct waiter {
    struct watcher watcher;
    struct post_queue post_queue;
    struct work done; /* It is posted, and never run. */
};

static void wake(struct watcher *watcher) {
    struct waiter *waiter = CONTAINER_OF(watcher, struct waiter, watcher);
    post_queue_post(&waiter->post_queue, &waiter->done);
}

bool future_block(warren_future *future, instant deadline) {
    if (warren_future_is_done(future))
        return true;
    struct waiter waiter = {.watcher.notify = wake};
    post_queue_init(&waiter.post_queue);
    future_watch(future, &waiter.watcher);
    do
        loop_wait(future->completer, &waiter.post_queue, deadline);
    while (!warren_future_is_done(future) && clock_now() < deadline);
    future_unwatch(future, &waiter.watcher);
    post_queue_destroy(&waiter.post_queue);
    return warren_future_is_done(future);
}

bool future_await(warren_future *future, instant deadline) {
    if (deadline == AT_ONCE)
        return warren_future_is_done(future);
    warren_task *task = task_current();
    if (!task)
        return future_block(future, deadline);
    task_await(task, future, deadline);
    return warren_future_is_done(future);
}

bool future_may_wait(warren_error *error) {
    return !warren_task_is_cancelled() ||
           error_set(error, WARREN_CANCELLED, "the task was cancelled");
}

bool future_wait_failed(warren_error *error, const char *format, ...) {
    char text[WARREN_ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    text_vformat(text, sizeof text, format, arguments);
    va_end(arguments);
    return future_may_wait(error) && error_set(error, WARREN_TIMEOUT, "%s", text);
}

/* Its address tells threads apart. */
static _Thread_local char this_thread;

static bool lock_refining(warren_future *future, instant deadline) {
    return atomic_load_explicit(&future->refiner, memory_order_relaxed) != &this_thread &&
           mutex_lock_by(&future->refining, deadline);
}

bool future_refine(warren_future *future, instant deadline) {
    if (atomic_load_explicit(&future->is_refined, memory_order_acquire))
        return true;
    warren_future *source = future->type->source ? future->type->source(future, deadline) : NULL;
    if ((source && !future_refine(source, deadline)) || !lock_refining(future, deadline))
        return false;
    const warren_error *failure = source ? source->error : NULL;
    /* An interceptor that waits must not suspend its task while other readers wait for it. */
    warren_task *task = task_swap(NULL);
    atomic_store_explicit(&future->refiner, &this_thread, memory_order_relaxed);
    if (!future->is_refined && future->type->refine) {
        future->type->refine(future);
    } else if (!future->is_refined && source && !future->error && !future->result) {
        future->result = warren_message_ref(source->result);
        future->error = failure ? error_clone(failure) : NULL;
    }
    atomic_store_explicit(&future->is_refined, true, memory_order_release);
    atomic_store_explicit(&future->refiner, NULL, memory_order_relaxed);
    pthread_mutex_unlock(&future->refining);
    task_swap(task);
    return true;
}

const warren_error *future_outcome(warren_future *future) {
    static const warren_error undecided = {
        .kind = WARREN_DEADLOCK,
        .code = CODE_DEADLOCK,
        .name = "deadlock",
        .message = "an interceptor cannot wait for the outcome that it is deciding",
    };
    return future_refine(future, NEVER) ? future->error : &undecided;
}

bool future_report_by(warren_future *future, instant deadline, warren_error *error) {
    /* Reading a future that is done must not fail just because another thread reads it too. */
    enum { LEAST_WAIT_MS = 250 };
    if (future->is_refined)
        return future_succeeds(future, error);
    deadline = clock_later(deadline, clock_after_ms(LEAST_WAIT_MS));
    /* If it fails before the deadline, the caller is the interceptor itself. */
    if (!future_refine(future, deadline) && clock_now() >= deadline)
        return error_set(error, WARREN_TIMEOUT,
                         "an interceptor on another thread is still reading the reply");
    return future_succeeds(future, error);
}

bool future_succeeds(warren_future *future, warren_error *error) {
    if (!future_await(future, NEVER))
        return future_may_wait(error);
    const warren_error *failure = future_outcome(future);
    return !failure || error_copy(error, failure);
}

bool warren_future_wait(warren_future *future, unsigned timeout_ms, warren_error *error) {
    if (!handle_given(future, "future", error) || !future_can_complete(future, error))
        return false;
    const instant deadline = deadline_for(timeout_ms);
    /* Another thread, or while a task waits another callback, may release it meanwhile. */
    warren_future_ref(future);
    const bool succeeded =
        future_await(future, deadline)
            ? future_report_by(future, deadline, error)
            : future_wait_failed(error, "the future is not done after %u ms", timeout_ms);
    warren_future_release(future);
    return succeeded;
}

warren_message *warren_future_result(warren_future *future) {
    if (!warren_future_is_done(future))
        return NULL;
    future_outcome(future);
    return future->is_refined ? future->result : NULL;
}
