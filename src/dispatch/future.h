/* The private side of a future. Safe on any thread: the future's lock guards its state. */
#ifndef DISPATCH_FUTURE_H
#define DISPATCH_FUTURE_H

#include "core/attachment_list.h"
#include "core/clock.h"
#include "core/loop.h"
#include "core/refcount.h"

#include <pthread.h>
#include <sys/queue.h>
#include <warren/future.h>

/* Callbacks for a future that is embedded in the operation that it represents. */
struct future_type {
    /*
     * Optional. Runs on the cancelling thread, after warren_future_cancel has completed the future.
     */
    void (*cancel)(warren_future *future);
    /*
     * Optional. Post-processes the outcome, and may replace it. It runs once, on the first thread
     * that reads the outcome, which keeps parsing and users' interceptors off the completing
     * thread. Other readers wait for it. The future's lock is not held.
     */
    void (*refine)(warren_future *future);
    /* Optional, as an alternative to `refine`. If this future succeeded, it takes its outcome from
     * the completed future that this returns, unless that is NULL. No lock is held. `deadline` is
     * for future_refine. */
    warren_future *(*source)(warren_future *future, instant deadline);
    /* Optional. Runs when the last reference is gone. Another thread may still complete the future
     * until this returns. */
    void (*on_last_release)(warren_future *future);
    /* Optional. The future is done, and a callback from warren_future_then has begun to wait for
     * `process`, or is about to run. The future's lock may be held. */
    void (*on_continuation)(warren_future *future, const warren_process *process, bool is_waiting);
    void (*destroy)(warren_future *future);
};

struct watcher {
    /*
     * Runs on the completing thread with the future's lock held, so it should only post or signal.
     */
    void (*notify)(struct watcher *watcher);
    bool is_watching;
    TAILQ_ENTRY(watcher) link;
};

struct warren_future {
    struct refcount refs;
    const struct future_type *type;
    /* Optional. The loop that is to complete it, which a waiting thread may borrow. */
    struct loop *completer;
    pthread_mutex_t lock;
    atomic_bool is_done;
    atomic_bool is_refined;
    pthread_mutex_t refining;
    _Atomic(const void *) refiner; /* Identifies the thread that holds `refining`, or NULL. */
    warren_message *result;
    const warren_error *error; /* From error_clone, or NULL. */
    TAILQ_HEAD(, watcher) watchers;
    struct attachment_list attachments;
};

/* Starts with one reference. */
void future_init(warren_future *future, const struct future_type *type);

/* Takes ownership of `result` and copies `error`. Either may be NULL. Returns false if the future
 * was already done. The caller must hold a reference during the call. */
bool future_complete(warren_future *future, warren_message *result, const warren_error *error);

/*
 * Returns a new future that gets the outcome of `shared`. A user can cancel or complete it without
 * affecting other users of `shared`. If `shared` is NULL, returns NULL and leaves `error` as it is.
 */
static inline warren_future *future_follow(warren_future *shared, warren_error *error) {
    return shared ? warren_future_all(&shared, 1, error) : NULL;
}

/* Fails for a future that waits for a thread which a fork has left behind. */
static inline bool future_can_complete(const warren_future *future, warren_error *error) {
    return !future->completer || warren_future_is_done(future) ||
           !loop_is_inherited(future->completer) || fork_refuse(error);
}

/* Notifies the watcher when the future is done, which may be at once. */
void future_watch(warren_future *future, struct watcher *watcher);

/* Returns true if the watcher had not been notified yet. Either way, the future will not touch the
 * watcher again. */
bool future_unwatch(warren_future *future, struct watcher *watcher);

/* Blocks the thread, even in a task. Opening and closing use this, because no other callback may
 * run during them. */
bool future_block(warren_future *future, instant deadline);

/*
 * Every other wait in the library uses this. Like future_block, it returns whether the future is
 * done. In a task it suspends the task. So hold no lock, and hold a reference to whatever you use
 * afterwards.
 */
bool future_await(warren_future *future, instant deadline);

/* Converts a user's timeout to a deadline. With a timeout of 0, future_await does not even suspend
 * a task. */
enum { AT_ONCE = 0 };
static inline instant deadline_for(unsigned timeout_ms) {
    return timeout_ms ? clock_after_ms(timeout_ms) : AT_ONCE;
}

/* Fills in the error after future_await returned false: WARREN_CANCELLED in a cancelled task,
 * otherwise WARREN_TIMEOUT with this text. Returns false. */
bool future_wait_failed(warren_error *error, const char *format, ...) WARREN_PRINTF(2, 3);

/* Fails with WARREN_CANCELLED in a task that was cancelled. */
bool future_may_wait(warren_error *error);

/* Waits with no deadline and reports the outcome. The future's operation must have its own
 * deadline. */
bool future_succeeds(warren_future *future, warren_error *error);

/* Makes the outcome of a future that is done final. Returns false if another thread's interceptor
 * is still at that by `deadline`, or if the caller is that interceptor. */
bool future_refine(warren_future *future, instant deadline);

/* Like future_succeeds for a future that is done, but it waits only until `deadline` for an
 * interceptor on another thread. */
bool future_report_by(warren_future *future, instant deadline, warren_error *error);

/* Returns the error of a future that is done, or NULL. Call it before reading `result`. Inside the
 * future's own `refine`, it returns WARREN_DEADLOCK. */
const warren_error *future_outcome(warren_future *future);

#endif
