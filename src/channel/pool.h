/* A bounded set of sending channels. Each is lent to one holder at a time, who keeps it until all
 * of its work there is confirmed, so a channel error never reaches anyone else's work.
 * The I/O thread owns it. No event is raised from inside one of these functions. */
#ifndef CHANNEL_POOL_H
#define CHANNEL_POOL_H

#include "channel/connection.h"

struct lease;

struct lease_events {
    void (*granted)(struct lease *lease);
    /* The lease is over, granted or not. `is_lost` tells a lost connection from a refusal. */
    void (*ended)(struct lease *lease, const warren_error *error, bool is_lost);
    void (*answered)(struct lease *lease, const struct answer *answer);
    void (*confirmed)(struct lease *lease, uint64_t sequence, bool through, bool accepted);
    void (*returned)(struct lease *lease, struct route route, warren_message *message);
};

/* Embedded in the holder. Zero it and fill in the first four. */
struct lease {
    struct pool *pool;
    const struct lease_events *events;
    bool is_brief;           /* For commands: may use one channel past the bound. */
    bool restores;           /* A brief one that is served while all others wait for that. */
    struct channel *channel; /* Set while it is granted. */
    bool is_waiting;
    TAILQ_ENTRY(lease) link;
};

TAILQ_HEAD(lease_list, lease);

struct pool {
    struct connection *connection;
    struct connection_observer observer;
    /* The connection that declares the node's queues, which may be the same. Nothing is sent until
     * it has restored them, or a message could be confirmed that no queue took. */
    struct connection *leader;
    struct connection_observer leader_observer;
    size_t limit;
    size_t count;   /* Channels in any state. */
    size_t opening; /* Of those, the ones that are not ready yet. */
    size_t lent;    /* To leases that are not brief, and have not stalled. */
    /* Holders that got no confirm from one look to the next while others waited. They keep their
     * channels outside the bound, so that one queue which does not answer stops nobody else. */
    size_t stalled;
    unsigned look_ms;
    struct timer look;
    LIST_HEAD(, pooled_channel) watched; /* Those that `lent` counts. */
    size_t waiting_count;
    struct lease_list waiting;
    struct lease_list waiting_briefly;
    LIST_HEAD(, pooled_channel) idle;
    struct deferred_call lend;
};

void pool_init(struct pool *pool, struct connection *connection, struct connection *leader,
               size_t limit);

/* Asks for a channel, unless the lease has one or has asked. Leases are served in turn. */
void lease_request(struct lease *lease);

/* Gives the channel back, with nothing outstanding on it, or stops waiting for one. */
void lease_release(struct lease *lease);

/* The same when something is outstanding: the channel is closed, and replaced when needed. */
void lease_abandon(struct lease *lease);

/* Whether its holder should give the channel back as soon as its work there is confirmed. */
bool lease_should_yield(const struct lease *lease);

static inline bool pool_may_send(const struct pool *pool) {
    return pool->leader->is_restored;
}

/* Whether others are waiting for a holder to give its channel back. */
static inline bool pool_is_contended(const struct pool *pool) {
    return pool->lent >= pool->limit && !TAILQ_EMPTY(&pool->waiting);
}

#endif
