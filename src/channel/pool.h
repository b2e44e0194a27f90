/* A bounded pool of sending channels. Each is leased to one holder at a time, who keeps it until
 * all its messages there are confirmed. So a channel error never affects anyone else's messages.
 *
 * The I/O thread owns the pool. None of these functions raises an event before it returns. */
#ifndef CHANNEL_POOL_H
#define CHANNEL_POOL_H

#include "channel/connection.h"

struct lease;

struct lease_events {
    void (*granted)(struct lease *lease);
    /* The lease has ended, perhaps before it was granted. `is_lost` is true for a lost connection,
     * and false for an error from the broker. */
    void (*ended)(struct lease *lease, const warren_error *error, bool is_lost);
    void (*answered)(struct lease *lease, const struct answer *answer);
    void (*confirmed)(struct lease *lease, uint64_t sequence, bool through, bool accepted);
    void (*returned)(struct lease *lease, struct route route, warren_message *message);
};

/* Embedded in the holder. Zero it and fill in the first four. */
struct lease {
    struct pool *pool;
    const struct lease_events *events;
    bool is_brief; /* For commands. It may use one channel beyond the limit. */
    bool restores; /* A brief lease that restores topology, which other leases wait for. */
    struct channel *channel; /* Set while it is granted. */
    bool is_waiting;
    TAILQ_ENTRY(lease) link;
};

TAILQ_HEAD(lease_list, lease);

struct pool {
    struct connection *connection;
    struct connection_observer observer;
    /* The connection that declares the node's queues, which may be `connection`. Nothing is sent
     * until it has restored them. Otherwise the broker could confirm a message that no queue
     * received. */
    struct connection *primary;
    struct connection_observer primary_observer;
    size_t limit;
    struct channel_claim claim; /* So that listeners cannot take the last channel. */
    bool uses_claim;            /* One of its channels has it. */
    bool must_use_claim;        /* Even if no lease waits. */
    bool is_capped;             /* A lease waits, and the broker allows no more channels. */
    bool was_last_brief;        /* The lease that was granted last. */
    size_t count;               /* Channels in any state. */
    size_t opening;             /* Of those, the ones that are not ready yet. */
    size_t lent;                /* Channels lent to leases that are neither brief nor stalled. */
    /* Channels that got no confirm between two stall checks while other leases waited. They do not
     * count against the limit, so one queue that never confirms does not stop other senders. */
    size_t stalled;
    unsigned stall_check_ms;
    struct timer stall_check;
    LIST_HEAD(, pooled_channel) lent_channels; /* Those that `lent` counts. */
    size_t waiting_count;
    struct lease_list waiting;
    struct lease_list waiting_briefly;
    LIST_HEAD(, pooled_channel) idle;
    struct deferred_call lend;
};

void pool_init(struct pool *pool, struct connection *connection, struct connection *primary,
               size_t limit);

/* Opens one channel, unless it has it. Call it before starting a listener, which cannot work
 * without one. If the broker's limit is near, it is then the listener that meets it. */
void pool_reserve_channel(struct pool *pool);

/* Requests a channel, unless the lease has one or is waiting. Leases are served in order. */
void lease_request(struct lease *lease);

/* Returns a channel that has nothing outstanding, or stops waiting for one. */
void lease_release(struct lease *lease);

/* Like lease_release, for a channel with something outstanding. The channel is closed. */
void lease_abandon(struct lease *lease);

/* Whether its holder should give the channel back as soon as its work there is confirmed. */
bool lease_should_yield(const struct lease *lease);

static inline bool pool_may_send(const struct pool *pool) {
    return pool->primary->is_restored;
}

/* Whether others are waiting for a holder to give its channel back. */
bool pool_is_contended(const struct pool *pool);

#endif
