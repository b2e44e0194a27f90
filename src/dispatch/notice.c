/* A change that can be waited for again and again. Any thread, under the notice's lock. */
#include "dispatch/notice.h"

void notice_init(struct notice *notice) {
    pthread_mutex_init(&notice->lock, NULL);
    atomic_init(&notice->next, NULL);
}

void notice_destroy(struct notice *notice) {
    warren_future_release(notice->next);
    pthread_mutex_destroy(&notice->lock);
}

warren_future *notice_next(struct notice *notice, warren_error *error) {
    pthread_mutex_lock(&notice->lock);
    warren_future *cancelled = warren_future_is_done(notice->next) ? notice->next : NULL;
    if (cancelled || !notice->next)
        notice->next = warren_future_new(error);
    warren_future *future = warren_future_ref(notice->next);
    pthread_mutex_unlock(&notice->lock);
    warren_future_release(cancelled);
    return future;
}

void notice_give(struct notice *notice, const warren_error *error) {
    if (!notice->next)
        return;
    pthread_mutex_lock(&notice->lock);
    warren_future *future = atomic_exchange(&notice->next, NULL);
    pthread_mutex_unlock(&notice->lock);
    if (future)
        future_complete(future, NULL, error);
    warren_future_release(future);
}
