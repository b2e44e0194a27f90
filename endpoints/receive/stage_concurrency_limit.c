/* Bounds the deliveries that have passed the gates, and have no outcome yet or are still in their
 * handler. Any thread.
 *
 * The prefetch does not: an ordering widens it, and tasks may outlast their channel. This stage
 * holds nothing. At the limit it has the earlier stages keep later deliveries. */
#include "endpoints/receive/stage_concurrency_limit.h"

#include "endpoints/receive/listener.h"

struct concurrency_limit {
    struct stage stage;
    unsigned most;
    pthread_mutex_t lock;
    unsigned count;
};

struct limit_state {
    bool is_counted; /* Under the lock. */
    atomic_bool has_outcome;
};

static struct limit_state *state_of(const struct stage *stage, const struct delivery *delivery) {
    return stage_state(stage, delivery);
}

static bool offer(struct stage *stage, struct delivery *delivery) {
    struct concurrency_limit *limit = (struct concurrency_limit *)stage;
    pthread_mutex_lock(&limit->lock);
    state_of(stage, delivery)->is_counted = true;
    if (++limit->count == limit->most)
        pipeline_suspend(stage->listener);
    pthread_mutex_unlock(&limit->lock);
    return true;
}

/* One that is recalled has no outcome, and counts until it is freed. */
static void stop_counting(struct stage *stage, struct delivery *delivery) {
    struct concurrency_limit *limit = (struct concurrency_limit *)stage;
    pthread_mutex_lock(&limit->lock);
    const bool has_room_again =
        state_of(stage, delivery)->is_counted && limit->count-- == limit->most;
    state_of(stage, delivery)->is_counted = false;
    pthread_mutex_unlock(&limit->lock);
    if (has_room_again)
        pipeline_unsuspend(stage->listener);
}

static void settled(struct stage *stage, struct delivery *delivery, enum delivery_outcome outcome) {
    state_of(stage, delivery)->has_outcome = true;
    if (!delivery->is_in_call)
        stop_counting(stage, delivery);
}

static void returned(struct stage *stage, struct delivery *delivery) {
    if (state_of(stage, delivery)->has_outcome)
        stop_counting(stage, delivery);
}

static void destroy(struct stage *stage) {
    pthread_mutex_destroy(&((struct concurrency_limit *)stage)->lock);
}

bool stage_concurrency_limit_add(warren_listener *listener, unsigned most, warren_error *error) {
    static const struct stage_type type = {
        .position = STAGE_GATE,
        .size = sizeof(struct concurrency_limit),
        .state_size = sizeof(struct limit_state),
        .offer = offer,
        .settled = settled,
        .returned = returned,
        .free_state = stop_counting,
        .destroy = destroy,
    };
    struct concurrency_limit *limit = pipeline_add(listener, &type, error);
    if (!limit)
        return false;
    limit->most = most;
    pthread_mutex_init(&limit->lock, NULL);
    return true;
}
