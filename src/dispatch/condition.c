/*
 * A condition variable that both threads and tasks can wait on. Safe on any thread: the condition's
 * lock guards its state.
 */
#include "dispatch/condition.h"

void condition_init(struct condition *condition) {
    pthread_mutex_init(&condition->lock, NULL);
    atomic_init(&condition->next, NULL);
}

void condition_destroy(struct condition *condition) {
    warren_future_release(condition->next);
    pthread_mutex_destroy(&condition->lock);
}

warren_future *condition_future(struct condition *condition, warren_error *error) {
    pthread_mutex_lock(&condition->lock);
    warren_future *cancelled = warren_future_is_done(condition->next) ? condition->next : NULL;
    if (cancelled || !condition->next)
        condition->next = warren_future_new(error);
    warren_future *future = warren_future_ref(condition->next);
    pthread_mutex_unlock(&condition->lock);
    warren_future_release(cancelled);
    return future;
}

void condition_broadcast(struct condition *condition, const warren_error *error) {
    if (!condition->next)
        return;
    pthread_mutex_lock(&condition->lock);
    warren_future *future = atomic_exchange(&condition->next, NULL);
    pthread_mutex_unlock(&condition->lock);
    if (future)
        future_complete(future, NULL, error);
    warren_future_release(future);
}
