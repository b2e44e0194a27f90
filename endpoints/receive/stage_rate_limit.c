/* Limits how many deliveries start in a second, with a token bucket. Any thread, under the lock.
 *
 * A gate on the control thread holds each delivery until it can reserve a token. A second stage
 * spends that token on the handler's thread. So deliveries that wait for a busy pool worker cannot
 * start all at once later, and one that is refused or recalled costs nothing. */
#include "endpoints/receive/stage_rate_limit.h"

#include "core/error.h"
#include "endpoints/receive/listener.h"
#include "endpoints/receive/listener_timer.h"

#include <math.h>

enum {
    /* The bucket also holds the tokens of this long, or each late timer would lower the rate. */
    TOLERANCE_MS = 2,
    LONGEST_TIMER_SECONDS = 3600, /* The wait for a very low rate might overflow an instant. */
};

enum token { TOKEN_NONE, TOKEN_RESERVED, TOKEN_SPENT };

struct rate_limit {
    struct stage stage;
    double per_second;
    double capacity;
    pthread_mutex_t lock;
    double tokens; /* Those that are reserved too. */
    instant filled_at;
    unsigned reserved;
    /* Tokens of deliveries that joined a batch and were recalled from it. They may exceed the
     * capacity, or a batch that is handed back again and again would never have a message. */
    unsigned refunds;
    struct delivery *held;
    /* These two are the control thread's. */
    bool has_suspended;
    struct listener_timer timer;
};

struct spending_stage {
    struct stage stage;
    struct rate_limit *limit;
};

/* ---- The bucket, under the lock ---- */

static enum token *token_of(const struct rate_limit *limit, const struct delivery *delivery) {
    return stage_state(&limit->stage, delivery);
}

static void refill(struct rate_limit *limit) {
    const instant now = clock_now();
    const double earned = (double)(now - limit->filled_at) / NS_PER_SECOND * limit->per_second;
    limit->tokens = fmin(limit->tokens + earned, limit->capacity);
    limit->filled_at = now;
}

static bool reserve(struct rate_limit *limit, const struct delivery *delivery) {
    if (limit->refunds) {
        limit->refunds--;
        *token_of(limit, delivery) = TOKEN_SPENT;
        return true;
    }
    refill(limit);
    if (limit->tokens < limit->reserved + 1)
        return false;
    limit->reserved++;
    *token_of(limit, delivery) = TOKEN_RESERVED;
    return true;
}

/* NEVER if a reservation has to end first. */
static instant next_token_at(const struct rate_limit *limit) {
    const double needed = limit->reserved + 1;
    if (needed > limit->capacity)
        return NEVER;
    const double seconds =
        fmin((needed - limit->tokens) / limit->per_second, LONGEST_TIMER_SECONDS);
    return limit->filled_at + (instant)ceil(seconds * NS_PER_SECOND);
}

/* ---- The gate, on the control thread ---- */

static bool offer_to_gate(struct stage *stage, struct delivery *delivery) {
    struct rate_limit *limit = (struct rate_limit *)stage;
    pthread_mutex_lock(&limit->lock);
    const bool may_pass = reserve(limit, delivery);
    const bool must_hold = !may_pass && !delivery_is_recalled(delivery);
    if (must_hold)
        limit->held = delivery_ref(delivery);
    const instant due = must_hold ? next_token_at(limit) : NEVER;
    pthread_mutex_unlock(&limit->lock);
    if (must_hold) {
        limit->has_suspended = true;
        pipeline_suspend(stage->listener);
        listener_timer_set(&limit->timer, due);
    }
    return may_pass;
}

static void review(struct stage *stage) {
    struct rate_limit *limit = (struct rate_limit *)stage;
    pthread_mutex_lock(&limit->lock);
    struct delivery *delivery = limit->held;
    const bool may_start = delivery && listener_may_start(stage->listener);
    const bool may_pass = may_start && reserve(limit, delivery);
    const instant due = may_start && !may_pass ? next_token_at(limit) : NEVER;
    if (may_pass)
        limit->held = NULL;
    pthread_mutex_unlock(&limit->lock);
    listener_timer_set(&limit->timer, due);
    if (may_pass) {
        pipeline_continue(stage, delivery);
        delivery_release(delivery);
    }
    if ((may_pass || !delivery) && limit->has_suspended) {
        limit->has_suspended = false;
        pipeline_unsuspend(stage->listener);
    }
}

/* ---- On any thread ---- */

static void end_reservation(struct rate_limit *limit, const struct delivery *delivery,
                            bool spends) {
    enum token *token = token_of(limit, delivery);
    pthread_mutex_lock(&limit->lock);
    const bool was_reserved = *token == TOKEN_RESERVED;
    const bool is_refunded =
        !spends && *token == TOKEN_SPENT && delivery->receipt.claim != CLAIM_TAKEN;
    limit->reserved -= was_reserved;
    limit->refunds += is_refunded;
    if (spends && *token != TOKEN_SPENT) {
        refill(limit);
        limit->tokens--;
    }
    *token = spends ? TOKEN_SPENT : TOKEN_NONE;
    const bool is_awaited = (was_reserved || is_refunded) && limit->held;
    pthread_mutex_unlock(&limit->lock);
    if (is_awaited)
        listener_timer_run_soon(&limit->timer);
}

static bool spend_token(struct stage *stage, struct delivery *delivery) {
    end_reservation(((struct spending_stage *)stage)->limit, delivery, true);
    return true;
}

static void cancel_reservation(struct stage *stage, struct delivery *delivery) {
    end_reservation((struct rate_limit *)stage, delivery, false);
}

static void settled(struct stage *stage, struct delivery *delivery, enum delivery_outcome outcome) {
    cancel_reservation(stage, delivery);
}

static void recall(struct stage *stage) {
    struct rate_limit *limit = (struct rate_limit *)stage;
    pthread_mutex_lock(&limit->lock);
    struct delivery *recalled =
        limit->held && delivery_is_recalled(limit->held) ? limit->held : NULL;
    if (recalled)
        limit->held = NULL;
    pthread_mutex_unlock(&limit->lock);
    if (recalled) {
        delivery_release(recalled);
        listener_timer_run_soon(&limit->timer);
    }
}

static void resume(struct stage *stage) {
    struct rate_limit *limit = (struct rate_limit *)stage;
    pthread_mutex_lock(&limit->lock);
    const bool is_holding = limit->held != NULL;
    pthread_mutex_unlock(&limit->lock);
    if (is_holding)
        listener_timer_run_soon(&limit->timer);
}

/* ---- Opening and closing ---- */

static void close_stage(struct stage *stage, enum close_step step, instant deadline) {
    if (step == CLOSE_FINISH)
        listener_timer_close(&((struct rate_limit *)stage)->timer);
}

static void destroy(struct stage *stage) {
    pthread_mutex_destroy(&((struct rate_limit *)stage)->lock);
}

static bool check_options(const warren_listener *listener, const warren_dispatch_options *options,
                          warren_error *error) {
    if (options->max_per_second == 0)
        return error_set(error, WARREN_INVALID, "max_burst needs max_per_second");
    if (!isfinite(options->max_per_second) || options->max_per_second < 0)
        return error_set(error, WARREN_INVALID,
                         "max_per_second is %g; it must be a positive number",
                         options->max_per_second);
    return !listener->type->is_pulled ||
           error_set(error, WARREN_INVALID,
                     "max_per_second needs a handler to call; without one, you set the rate by how "
                     "often you pull");
}

/* A batch that is larger than the burst could never fill with reservations. */
static bool add_spending_stage(struct rate_limit *limit, warren_error *error) {
    static const struct stage_type after_admission = {
        .position = STAGE_DEDUP, .size = sizeof(struct spending_stage), .offer = spend_token};
    static const struct stage_type before_batch = {
        .position = STAGE_GATE, .size = sizeof(struct spending_stage), .offer = spend_token};
    warren_listener *listener = limit->stage.listener;
    struct spending_stage *stage =
        pipeline_add(listener, listener->batch_size ? &before_batch : &after_admission, error);
    if (stage)
        stage->limit = limit;
    return stage != NULL;
}

bool stage_rate_limit_add(warren_listener *listener, const warren_dispatch_options *options,
                          warren_error *error) {
    static const struct stage_type type = {
        .position = STAGE_GATE,
        .size = sizeof(struct rate_limit),
        .state_size = sizeof(enum token),
        .offer = offer_to_gate,
        .settled = settled,
        .recall = recall,
        .resume = resume,
        .close = close_stage,
        .free_state = cancel_reservation,
        .destroy = destroy,
    };
    struct rate_limit *limit =
        check_options(listener, options, error) ? pipeline_add(listener, &type, error) : NULL;
    if (!limit)
        return false;
    const double burst = options->max_burst ? options->max_burst : 1;
    limit->per_second = options->max_per_second;
    limit->capacity = burst + limit->per_second / MS_PER_SECOND * TOLERANCE_MS;
    limit->tokens = burst;
    limit->filled_at = clock_now();
    pthread_mutex_init(&limit->lock, NULL);
    listener_timer_init(&limit->timer, &limit->stage, review);
    wait_limit_expect_rate(&listener->consumer,
                           (uint16_t)fmin(burst + limit->per_second, UINT16_MAX));
    return add_spending_stage(limit, error);
}
