/* The inside of a future. Any thread, under the future's lock. */
#ifndef DISPATCH_FUTURE_H
#define DISPATCH_FUTURE_H

#include "core/clock.h"
#include "core/refcount.h"

#include <pthread.h>
#include <sys/queue.h>
#include <warren/future.h>

/* For a future that is embedded in the operation behind it. */
struct future_type {
    /* Optional. After warren_future_cancel has completed the future, on the canceller's thread. */
    void (*cancel)(warren_future *future);
    /* Optional. Once, on the first thread that reads the outcome, which it may replace. This keeps
     * parsing and users' interceptors off the thread that completed it. Other readers wait for it,
     * but the future's lock is not held. */
    void (*refine)(warren_future *future);
    /* Optional, in place of `refine`, and with no lock held: a future that is done and whose
     * outcome stands for this one's success, or NULL. */
    warren_future *(*source)(warren_future *future);
    /* Optional. The last reference is gone; until this returns, the future may still be completed.
     */
    void (*let_go)(warren_future *future);
    void (*destroy)(warren_future *future);
};

struct watcher {
    /* Runs on the completing thread with the future's lock held: it only hands the news on. */
    void (*notify)(struct watcher *watcher);
    bool is_watching;
    TAILQ_ENTRY(watcher) link;
};

struct warren_future {
    struct refcount refs;
    const struct future_type *type;
    pthread_mutex_t lock;
    atomic_bool is_done;
    atomic_bool is_refined;
    pthread_mutex_t refining;
    _Atomic(const void *) refiner; /* Stands for the thread that holds `refining`, or NULL. */
    warren_message *result;
    const warren_error *error; /* From error_clone, or NULL. */
    TAILQ_HEAD(, watcher) watchers;
};

/* Starts with one reference. */
void future_init(warren_future *future, const struct future_type *type);

/* Takes `result` and copies `error`; either may be NULL. False if it was done already. The caller
 * holds a reference throughout. */
bool future_complete(warren_future *future, warren_message *result, const warren_error *error);

/* New, with the outcome of `shared`, for a user: to cancel or complete it touches nobody else.
 * NULL if `shared` is, whose maker has filled in the error. */
static inline warren_future *future_follow(warren_future *shared, warren_error *error) {
    return shared ? warren_future_all(&shared, 1, error) : NULL;
}

/* Notifies the watcher when the future is done, which may be at once. */
void future_watch(warren_future *future, struct watcher *watcher);

/* True if the watcher had not been notified. Either way it will not be touched again. */
bool future_unwatch(warren_future *future, struct watcher *watcher);

/* Blocks the thread. For opening and closing, which let no other callback in. */
bool future_block(warren_future *future, instant deadline);

/* Every other wait of the library goes through here. Both return whether the future is done.
 * In a task it suspends, so hold no lock, and hold a reference to whatever you use afterwards. */
bool future_await(warren_future *future, instant deadline);

/* The deadline for a user's timeout argument. For 0, future_await does not even suspend a task. */
enum { AT_ONCE = 0 };
static inline instant deadline_for(unsigned timeout_ms) {
    return timeout_ms ? clock_after_ms(timeout_ms) : AT_ONCE;
}

/* Reports a future_await that returned false: WARREN_CANCELLED in a task that was cancelled, else
 * WARREN_TIMEOUT with this text. Returns false. */
bool future_wait_failed(warren_error *error, const char *format, ...) WARREN_PRINTF(2, 3);

/* Fails with WARREN_CANCELLED in a task that was cancelled. */
bool future_may_wait(warren_error *error);

/* Waits for a future whose operation keeps a deadline of its own, and reports its outcome. */
bool future_succeeds(warren_future *future, warren_error *error);

/* The error of a future that is done, or NULL. Call it before reading `result`. From inside the
 * future's own `refine` it is WARREN_DEADLOCK. */
const warren_error *future_outcome(warren_future *future);

#endif
