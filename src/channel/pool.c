/* A bounded pool of sending channels. The I/O thread owns it. */
#include "channel/pool.h"

#include "core/container.h"
#include "core/error.h"
#include "core/limits.h"

#include <stdlib.h>

enum { STALL_CHECK_MS = 2000 };

/* In RabbitMQ 3.10, a channel that first publishes to a quorum queue during an election nacks every
 * later message for that queue. So a channel that gets a nack is replaced, once it is this old. */
enum { MIN_AGE_MS = 1000 };

/* Under a limit on channels, the pool leaves this many for crash marks, retry queues and scans. */
enum { LEFT_FOR_OTHERS = 2 };

struct pooled_channel {
    struct channel channel;
    struct pool *pool;
    enum {
        POOLED_OPENING,
        POOLED_IDLE,
        POOLED_LENT,
        POOLED_LENT_BRIEFLY,
        POOLED_STALLED,
        POOLED_DISCARDED,
    } use;
    bool has_progressed; /* Since the last stall check. */
    bool must_replace;
    instant opened_at;
    struct lease *lease;
    LIST_ENTRY(pooled_channel) link; /* In the pool's `idle` or `lent_channels`. */
};

static struct pooled_channel *pooled_of(struct channel *channel) {
    return CONTAINER_OF(channel, struct pooled_channel, channel);
}

static void lend_soon(struct pool *pool) {
    if (pool->waiting_count)
        loop_defer(pool->connection->loop, &pool->lend);
}

static struct lease_list *wait_list_of(const struct lease *lease) {
    return lease->is_brief ? &lease->pool->waiting_briefly : &lease->pool->waiting;
}

static void stop_waiting(struct lease *lease) {
    if (!lease->is_waiting)
        return;
    TAILQ_REMOVE(wait_list_of(lease), lease, link);
    lease->is_waiting = false;
    lease->pool->waiting_count--;
}

/* Ends the channel's present use, and returns the lease that held it, if one did. */
static struct lease *take_back(struct pooled_channel *pooled) {
    struct lease *lease = pooled->lease;
    pooled->pool->opening -= pooled->use == POOLED_OPENING;
    pooled->pool->lent -= pooled->use == POOLED_LENT;
    pooled->pool->stalled -= pooled->use == POOLED_STALLED;
    if (pooled->use == POOLED_IDLE || pooled->use == POOLED_LENT)
        LIST_REMOVE(pooled, link);
    if (lease)
        lease->channel = NULL;
    pooled->lease = NULL;
    pooled->use = POOLED_DISCARDED;
    return lease;
}

/* Whether a listener that has room under the broker's limit is waiting for this channel's. */
static bool is_surplus(const struct pooled_channel *pooled) {
    return !pooled->channel.claim &&
           channel_limit_spare(pooled->pool->connection->channel_limit) < 0;
}

static void make_idle(struct pooled_channel *pooled) {
    take_back(pooled);
    pooled->use = POOLED_IDLE;
    LIST_INSERT_HEAD(&pooled->pool->idle, pooled, link);
    lend_soon(pooled->pool);
}

static void on_opened(struct channel *channel) {
    static const struct command confirm = {.kind = COMMAND_CONFIRM};
    channel_command(channel, &confirm, NULL);
}

static void on_ended(struct channel *channel, const warren_error *error) {
    struct pooled_channel *pooled = pooled_of(channel);
    struct pool *pool = pooled->pool;
    const bool is_lost = channel->state == CHANNEL_RECOVERING;
    struct lease *lease = take_back(pooled);
    if (channel->claim)
        pool->uses_claim = false;
    channel_close(channel);
    free(pooled);
    pool->count--;
    lend_soon(pool);
    if (lease)
        lease->events->ended(lease, error, is_lost);
}

static void on_answered(struct channel *channel, const struct answer *answer) {
    struct pooled_channel *pooled = pooled_of(channel);
    if (pooled->use == POOLED_OPENING)
        make_idle(pooled);
    else if (pooled->lease)
        pooled->lease->events->answered(pooled->lease, answer);
}

static void on_confirmed(struct channel *channel, uint64_t sequence, bool through, bool accepted) {
    struct pooled_channel *pooled = pooled_of(channel);
    struct lease *lease = pooled->lease;
    pooled->has_progressed = true;
    if (!accepted && clock_now() > clock_add_ms(pooled->opened_at, MIN_AGE_MS))
        pooled->must_replace = true;
    if (lease && lease->events->confirmed)
        lease->events->confirmed(lease, sequence, through, accepted);
}

static void on_returned(struct channel *channel, struct route route, warren_message *message) {
    struct lease *lease = pooled_of(channel)->lease;
    if (lease && lease->events->returned)
        lease->events->returned(lease, route, message);
}

static bool open_channel(struct pool *pool, warren_error *error) {
    static const struct channel_events events = {
        .opened = on_opened,
        .ended = on_ended,
        .answered = on_answered,
        .confirmed = on_confirmed,
        .returned = on_returned,
    };
    struct pooled_channel *pooled = calloc(1, sizeof *pooled);
    if (!pooled)
        return error_no_memory(error);
    pooled->pool = pool;
    pooled->opened_at = clock_now();
    channel_init(&pooled->channel, pool->connection, CHANNEL_SENDING, &events);
    pooled->channel.claim = pool->uses_claim ? NULL : &pool->claim;
    if (!channel_open(&pooled->channel, error)) {
        free(pooled);
        return false;
    }
    pool->uses_claim = true;
    pool->must_use_claim = false;
    pool->count++;
    pool->opening++;
    return true;
}

static enum channel_room room_for_channel(struct pool *pool) {
    struct channel_limit *limit = pool->connection->channel_limit;
    if (pool->uses_claim)
        return channel_limit_spare(limit) > LEFT_FOR_OTHERS ? channel_limit_room(limit, NULL)
                                                            : ROOM_SOON;
    channel_claim_add(limit, &pool->claim);
    return channel_limit_room(limit, &pool->claim);
}

/* Once the limit is known, the claim alone keeps the room. */
static void open_reserved_channel(struct pool *pool) {
    struct connection *connection = pool->connection;
    if (pool->must_use_claim && connection_is_up(connection) && !connection->leaving &&
        !connection->channel_limit->is_known)
        open_channel(pool, NULL);
}

void pool_reserve_channel(struct pool *pool) {
    channel_claim_add(pool->connection->channel_limit, &pool->claim);
    pool->must_use_claim = !pool->uses_claim;
    open_reserved_channel(pool);
}

static void close_surplus(struct pool *pool) {
    long excess = -channel_limit_spare(pool->connection->channel_limit);
    for (struct pooled_channel *pooled = LIST_FIRST(&pool->idle), *next = NULL;
         pooled && excess > 0; pooled = next) {
        next = LIST_NEXT(pooled, link);
        if (!is_surplus(pooled))
            continue;
        take_back(pooled);
        channel_close(&pooled->channel);
        excess--;
    }
}

static struct lease *next_to_grant(const struct pool *pool) {
    struct lease *brief = TAILQ_FIRST(&pool->waiting_briefly);
    if (!pool_may_send(pool))
        return brief && brief->restores ? brief : NULL;
    struct lease *sender = pool->lent < pool->limit ? TAILQ_FIRST(&pool->waiting) : NULL;
    /* Commands have no channel of their own in a capped pool, so they take turns with senders. */
    const bool is_senders_turn = sender && pool->is_capped && pool->was_last_brief;
    return brief && !is_senders_turn ? brief : sender;
}

static void refuse_all(struct pool *pool, const warren_error *error) {
    for (size_t left = pool->waiting_count; left && pool->waiting_count; left--) {
        struct lease *lease = TAILQ_FIRST(&pool->waiting_briefly);
        if (!lease)
            lease = TAILQ_FIRST(&pool->waiting);
        stop_waiting(lease);
        lease->events->ended(lease, error, false);
    }
}

static void grant(struct pooled_channel *pooled, struct lease *lease) {
    take_back(pooled);
    stop_waiting(lease);
    pooled->use = lease->is_brief ? POOLED_LENT_BRIEFLY : POOLED_LENT;
    pooled->lease = lease;
    pooled->pool->was_last_brief = lease->is_brief;
    pooled->has_progressed = true;
    if (!lease->is_brief) {
        pooled->pool->lent++;
        LIST_INSERT_HEAD(&pooled->pool->lent_channels, pooled, link);
    }
    lease->channel = &pooled->channel;
    lease->events->granted(lease);
}

static bool is_fully_lent(const struct pool *pool) {
    return pool->lent >= pool->limit && !TAILQ_EMPTY(&pool->waiting);
}

bool pool_is_contended(const struct pool *pool) {
    return is_fully_lent(pool) || (pool->is_capped && pool->waiting_count);
}

static void check_for_stalls(struct timer *timer) {
    struct pool *pool = CONTAINER_OF(timer, struct pool, stall_check);
    if (!is_fully_lent(pool))
        return;
    for (struct pooled_channel *pooled = LIST_FIRST(&pool->lent_channels), *next = NULL; pooled;
         pooled = next) {
        next = LIST_NEXT(pooled, link);
        if (!pooled->has_progressed && pool->limit + pool->stalled < LIMIT_POOL_SIZE) {
            LIST_REMOVE(pooled, link);
            pooled->use = POOLED_STALLED;
            pool->lent--;
            pool->stalled++;
        }
        pooled->has_progressed = false;
    }
    lend_soon(pool);
}

static void lend(struct deferred_call *deferred) {
    struct pool *pool = CONTAINER_OF(deferred, struct pool, lend);
    if (pool->connection->ended)
        refuse_all(pool, &pool->connection->problem);
    if (!connection_is_up(pool->connection))
        return;
    while (next_to_grant(pool) && !LIST_EMPTY(&pool->idle))
        grant(LIST_FIRST(&pool->idle), next_to_grant(pool));

    if (is_fully_lent(pool) && !timer_is_set(&pool->stall_check))
        timer_set(&pool->connection->loop->timers, &pool->stall_check,
                  clock_after_ms(pool->stall_check_ms));

    pool->is_capped = false;
    const size_t bound = pool->limit + pool->stalled + !TAILQ_EMPTY(&pool->waiting_briefly);
    while (next_to_grant(pool) && pool->opening < pool->waiting_count && pool->count < bound) {
        warren_error error;
        const enum channel_room room = room_for_channel(pool);
        if (room == ROOM_NOW && open_channel(pool, &error))
            continue;
        if (room == ROOM_NONE)
            channel_limit_explain(pool->connection->channel_limit, &error);
        pool->is_capped = true;
        if (room != ROOM_SOON && pool->count == 0) /* Otherwise a channel will come free. */
            refuse_all(pool, &error);
        return;
    }
}

static void on_connection(struct connection_observer *observer, enum connection_event event) {
    struct pool *pool = CONTAINER_OF(observer, struct pool, observer);
    if (event == CONNECTION_UP)
        open_reserved_channel(pool);
    if (event == CONNECTION_ROOM)
        close_surplus(pool);
    if (event == CONNECTION_UP || event == CONNECTION_ROOM || event == CONNECTION_ENDED)
        lend_soon(pool);
}

static void on_primary(struct connection_observer *observer, enum connection_event event) {
    if (event == CONNECTION_RESTORED)
        lend_soon(CONTAINER_OF(observer, struct pool, primary_observer));
}

void pool_init(struct pool *pool, struct connection *connection, struct connection *primary,
               size_t limit) {
    *pool = (struct pool){
        .connection = connection,
        .observer.notify = on_connection,
        .primary = primary,
        .primary_observer.notify = on_primary,
        .limit = limit,
        .claim.has_priority = true,
        .stall_check_ms = STALL_CHECK_MS,
        .stall_check.expired = check_for_stalls,
        .lend.run = lend,
    };
    TAILQ_INIT(&pool->waiting);
    TAILQ_INIT(&pool->waiting_briefly);
    connection->pool = pool;
    connection_observe(connection, &pool->observer);
    connection_observe(primary, &pool->primary_observer);
}

void lease_request(struct lease *lease) {
    if (lease->channel || lease->is_waiting)
        return;
    if (lease->restores)
        TAILQ_INSERT_HEAD(wait_list_of(lease), lease, link);
    else
        TAILQ_INSERT_TAIL(wait_list_of(lease), lease, link);
    lease->is_waiting = true;
    lease->pool->waiting_count++;
    lend_soon(lease->pool);
}

bool lease_should_yield(const struct lease *lease) {
    return pool_is_contended(lease->pool) ||
           (lease->channel &&
            (pooled_of(lease->channel)->must_replace || is_surplus(pooled_of(lease->channel))));
}

void lease_release(struct lease *lease) {
    stop_waiting(lease);
    if (!lease->channel)
        return;
    struct pooled_channel *pooled = pooled_of(lease->channel);
    /* A stalled channel has already been replaced. */
    if (pooled->must_replace || pooled->use == POOLED_STALLED || is_surplus(pooled))
        lease_abandon(lease);
    else
        make_idle(pooled);
}

void lease_abandon(struct lease *lease) {
    stop_waiting(lease);
    struct channel *channel = lease->channel;
    if (!channel)
        return;
    take_back(pooled_of(channel));
    channel_close(channel);
    lend_soon(lease->pool);
}
