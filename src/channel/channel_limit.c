/* Keeps a node within the broker's limit on channels. The I/O thread owns it. */
#include "channel/channel_limit.h"

#include "channel/broker_error.h"
#include "channel/connection.h"
#include "core/container.h"
#include "core/error.h"

#include <limits.h>

enum {
    PERIOD_MS = 250,
    SPARE_TO_PROBE = 4,       /* Beyond the claims: for the pool, crash marks and scans. */
    DECISION_LASTS_MS = 1000, /* A new claim is refused for so long without another probe. */
    /* Each probe that finds no room leaves an error in the broker's log. So their interval grows
     * from the longest pause before a reconnect to this many times that. */
    PROBE_BACKOFF_FACTOR = 12,
};

static struct loop *loop_of(const struct channel_limit *limit) {
    return limit->connections[0]->loop;
}

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

static void review_soon(struct channel_limit *limit) {
    loop_defer(loop_of(limit), &limit->review);
}

/* ---- Room ---- */

long channel_limit_spare(const struct channel_limit *limit) {
    return limit->is_known ? (long)limit->room - (long)(limit->granted_count + limit->unclaimed)
                           : LONG_MAX;
}

enum channel_room channel_limit_room(const struct channel_limit *limit,
                                     const struct channel_claim *claim) {
    if (!limit->is_known)
        return ROOM_NOW;
    if (claim ? claim->state == CLAIM_REFUSED : channel_limit_spare(limit) <= 0)
        return ROOM_NONE;
    const size_t lagging = limit->just_closed[0] + limit->just_closed[1];
    const bool is_entitled =
        claim ? claim->state == CLAIM_GRANTED : channel_limit_spare(limit) > (long)lagging;
    return is_entitled && limit->in_use + lagging < limit->room && !limit->probe.is_connected
               ? ROOM_NOW
               : ROOM_SOON;
}

bool channel_limit_explain(const struct channel_limit *limit, warren_error *error) {
    return error_set(error, WARREN_FULL,
                     "the broker allows this node no more than %zu channels: %s", limit->room,
                     limit->reason);
}

static void end_period(struct timer *timer) {
    struct channel_limit *limit = CONTAINER_OF(timer, struct channel_limit, period);
    limit->just_closed[1] = limit->just_closed[0];
    limit->just_closed[0] = 0;
    if (limit->just_closed[1])
        timer_set(&loop_of(limit)->timers, timer, clock_after_ms(PERIOD_MS));
    review_soon(limit);
}

static void note_closed(struct channel_limit *limit, size_t count) {
    limit->just_closed[0] += count;
    if (!timer_is_set(&limit->period))
        timer_set(&loop_of(limit)->timers, &limit->period, clock_after_ms(PERIOD_MS));
}

/* ---- Claims ---- */

static void unlist(struct channel_limit *limit, struct channel_claim *claim) {
    if (claim->state == CLAIM_GRANTED) {
        TAILQ_REMOVE(&limit->granted, claim, link);
        limit->granted_count--;
    } else if (claim->state != CLAIM_NEW) {
        TAILQ_REMOVE(&limit->waiting, claim, link);
        limit->waiting_count--;
    }
    claim->state = CLAIM_NEW;
}

static void grant_waiting(struct channel_limit *limit) {
    while (limit->waiting_count && (!limit->is_known || limit->granted_count < limit->room)) {
        struct channel_claim *claim = TAILQ_FIRST(&limit->waiting);
        unlist(limit, claim);
        claim->state = CLAIM_GRANTED;
        TAILQ_INSERT_TAIL(&limit->granted, claim, link);
        limit->granted_count++;
    }
}

/* Takes back the newest grants that are beyond the room. They wait ahead of the others. */
static void revoke(struct channel_limit *limit, bool has_priority) {
    for (struct channel_claim *claim = TAILQ_LAST(&limit->granted, channel_claims), *older = NULL;
         claim && limit->granted_count > limit->room; claim = older) {
        older = TAILQ_PREV(claim, channel_claims, link);
        if (claim->has_priority != has_priority)
            continue;
        unlist(limit, claim);
        claim->state = CLAIM_UNDECIDED;
        TAILQ_INSERT_HEAD(&limit->waiting, claim, link);
        limit->waiting_count++;
    }
}

void channel_claim_add(struct channel_limit *limit, struct channel_claim *claim) {
    if (claim->state != CLAIM_NEW)
        return;
    claim->state = CLAIM_UNDECIDED;
    TAILQ_INSERT_TAIL(&limit->waiting, claim, link);
    limit->waiting_count++;
    grant_waiting(limit);
    if (limit->is_known)
        review_soon(limit);
}

void channel_claim_remove(struct channel_limit *limit, struct channel_claim *claim) {
    unlist(limit, claim);
    if (limit->is_known)
        review_soon(limit);
}

static struct channel_claim *first_undecided(const struct channel_limit *limit) {
    struct channel_claim *claim = TAILQ_FIRST(&limit->waiting);
    while (claim && claim->state != CLAIM_UNDECIDED)
        claim = TAILQ_NEXT(claim, link);
    return claim;
}

static void refuse_undecided(struct channel_limit *limit) {
    warren_error error;
    channel_limit_explain(limit, &error);
    for (struct channel_claim *claim = NULL; (claim = first_undecided(limit));) {
        claim->state = CLAIM_REFUSED;
        if (claim->refused)
            claim->refused(claim, &error);
    }
}

/* ---- Finding out whether there is more room ---- */

static void note_decision(struct channel_limit *limit) {
    const unsigned pause_ms = limit->connections[0]->settings->backoff.max_ms;
    const unsigned factor = (unsigned)least(PROBE_BACKOFF_FACTOR, ++limit->probes_without_room);
    limit->decided_at = clock_now();
    limit->probe_due = clock_after_ms((int64_t)pause_ms * factor);
    limit->needs_no_probe = limit->wants_spare = false;
}

static void on_probed(struct channel_probe *probe, const struct probe_result *result) {
    struct channel_limit *limit = CONTAINER_OF(probe, struct channel_limit, probe);
    const size_t room = limit->accepted + result->free_channels;
    note_closed(limit, result->free_channels);
    limit->cannot_probe = !result->has_connected;
    if (result->stated_limit || room > limit->stated)
        limit->stated = result->stated_limit ? result->stated_limit : room;
    if (room > limit->room) {
        limit->room = room;
        limit->probes_without_room = 0;
    }
    /* With no channel open, a plain attempt has nothing to disturb. */
    if (limit->cannot_probe && limit->room == 0)
        limit->is_known = false;
    note_decision(limit);
    review_soon(limit);
}

static void probe_if_due(struct channel_limit *limit) {
    struct connection *first = limit->connections[0];
    if (!limit->is_known || (!limit->waiting_count && !limit->wants_spare) || first->leaving ||
        !connection_is_up(first) || channel_probe_is_running(&limit->probe))
        return;
    const instant now = clock_now();
    const bool is_urgent = limit->decided_at && first_undecided(limit);
    if (now < limit->probe_due && !is_urgent) {
        timer_set(&first->loop->timers, &limit->probe_timer, limit->probe_due);
    } else if (limit->needs_no_probe) {
        note_decision(limit);
        review_soon(limit);
    } else {
        const size_t wanted = limit->granted_count + limit->waiting_count + limit->unclaimed;
        channel_probe_start(&limit->probe, first,
                            wanted - least(wanted, limit->accepted) + SPARE_TO_PROBE);
    }
}

static void on_probe_timer(struct timer *timer) {
    review_soon(CONTAINER_OF(timer, struct channel_limit, probe_timer));
}

static void review(struct deferred_call *deferred) {
    struct channel_limit *limit = CONTAINER_OF(deferred, struct channel_limit, review);
    grant_waiting(limit);
    if (limit->decided_at && clock_now() < clock_add_ms(limit->decided_at, DECISION_LASTS_MS))
        refuse_undecided(limit);
    connection_use_room(limit->connections[0]);
    if (limit->connections[1])
        connection_use_room(limit->connections[1]);
    probe_if_due(limit);
}

void channel_limit_stop_probing(struct channel_limit *limit) {
    channel_probe_stop(&limit->probe);
    timer_clear(&loop_of(limit)->timers, &limit->probe_timer);
}

/* ---- What the connections see ---- */

void channel_limit_note_opening(struct channel_limit *limit, const struct channel *channel) {
    limit->in_use++;
    limit->unclaimed += !channel->claim;
}

void channel_limit_note_opened(struct channel_limit *limit, struct channel *channel) {
    channel->was_accepted = true;
    if (++limit->accepted > limit->most_accepted)
        limit->most_accepted = limit->accepted;
}

void channel_limit_note_ended(struct channel_limit *limit, struct channel *channel) {
    limit->in_use--;
    limit->unclaimed -= !channel->claim;
    limit->accepted -= channel->was_accepted;
    channel->was_accepted = false;
    if (limit->is_known)
        note_closed(limit, 1);
}

void channel_limit_note_turned_away(struct channel_limit *limit) {
    limit->wants_spare = limit->room < limit->stated;
    review_soon(limit);
}

void channel_limit_note_connected(struct channel_limit *limit) {
    limit->most_accepted = limit->accepted;
    if (limit->is_known)
        review_soon(limit);
}

void channel_limit_note_loss(struct channel_limit *limit, const warren_error *error) {
    uint64_t stated = 0;
    const char *reason = broker_error_read_channel_limit(error, &stated);
    if (!reason) {
        /* Without probes, only a plain attempt can find more room. Now it disturbs the least. */
        if (limit->is_known && limit->cannot_probe) {
            limit->is_known = limit->cannot_probe = false;
            grant_waiting(limit);
            review_soon(limit);
        }
        return;
    }
    /* The first time, the broker may have been counting channels that the node had just closed. */
    limit->room = least(stated, limit->is_known ? limit->accepted : limit->most_accepted);
    limit->stated = stated;
    limit->is_known = true;
    text_format(limit->reason, sizeof limit->reason, "%s", reason);
    revoke(limit, false);
    revoke(limit, true);
    channel_limit_stop_probing(limit);
    limit->needs_no_probe = limit->room == stated;
    limit->wants_spare = true;
    limit->decided_at = 0;
    limit->probes_without_room = 0;
    /* By then the other channels are back. */
    limit->probe_due = clock_after_ms(3 * (int64_t)PERIOD_MS);
    review_soon(limit);
}

void channel_limit_init(struct channel_limit *limit, struct connection *first) {
    *limit = (struct channel_limit){
        .connections = {first},
        .period.expired = end_period,
        .review.run = review,
        .probe.done = on_probed,
        .probe_timer.expired = on_probe_timer,
    };
    TAILQ_INIT(&limit->granted);
    TAILQ_INIT(&limit->waiting);
    first->channel_limit = limit;
}

void channel_limit_add_second(struct channel_limit *limit, struct connection *second) {
    limit->connections[1] = second;
    second->channel_limit = limit;
}
