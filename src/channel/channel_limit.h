/* Keeps a node within the broker's limit on channels, which may be its user's or the broker node's.
 *
 * RabbitMQ does not announce such a limit. It closes the connection that passes it, and that is how
 * the node learns of it. From then on a channel opens only if there is room. Other connections
 * count against the same limit, so the room is what the node has been seen to get, and
 * channel_probe.h finds out whether there is more.
 *
 * The I/O thread owns it. No function raises an event before it returns. */
#ifndef CHANNEL_CHANNEL_LIMIT_H
#define CHANNEL_CHANNEL_LIMIT_H

#include "channel/channel_probe.h"

/* A standing right to one channel, for a consumer or a pool. Its holder keeps it while the channel
 * is closed and opened again. A channel without a claim gets what the claims leave. Zero it. */
struct channel_claim {
    /* Optional. There is no room. The claim goes on waiting for some. */
    void (*refused)(struct channel_claim *claim, const warren_error *error);
    bool has_priority; /* Over claims that were never put to use. */
    enum { CLAIM_NEW, CLAIM_GRANTED, CLAIM_UNDECIDED, CLAIM_REFUSED } state;
    TAILQ_ENTRY(channel_claim) link;
};

TAILQ_HEAD(channel_claims, channel_claim);

enum channel_room { ROOM_NOW, ROOM_SOON, ROOM_NONE };

struct channel_limit {
    struct connection *connections[2]; /* The second may be NULL. */
    bool is_known;
    size_t stated; /* By the broker. */
    size_t room;   /* For this node. */
    char reason[NAME_SIZE];

    struct channel_claims granted; /* Both are in order of arrival. */
    struct channel_claims waiting;
    size_t granted_count;
    size_t waiting_count;
    size_t in_use;    /* Channels that are opening, open or closing. */
    size_t unclaimed; /* Of those, the ones without a claim, */
    size_t accepted;  /* and the ones that the broker has opened. */
    size_t most_accepted;
    /* Closed in this period and in the one before. The broker's count lags behind a close. */
    size_t just_closed[2];
    struct timer period;
    struct deferred_call review;

    struct channel_probe probe;
    struct timer probe_timer;
    instant probe_due;
    instant decided_at;
    unsigned probes_without_room;
    bool needs_no_probe; /* The broker has just said that the node has all the channels. */
    bool wants_spare;    /* There may be room for channels without a claim. */
    bool cannot_probe;   /* The latest probe could not connect. */
};

void channel_limit_init(struct channel_limit *limit, struct connection *first);
void channel_limit_add_second(struct channel_limit *limit, struct connection *second);

/* Does nothing for a claim that has been added. */
void channel_claim_add(struct channel_limit *limit, struct channel_claim *claim);
void channel_claim_remove(struct channel_limit *limit, struct channel_claim *claim);

/* Whether a channel may open. `claim` may be NULL. CONNECTION_ROOM follows a change. */
enum channel_room channel_limit_room(const struct channel_limit *limit,
                                     const struct channel_claim *claim);

/* The room that neither a claim nor an open channel has. It is negative while a claim waits for a
 * channel without one to close. */
long channel_limit_spare(const struct channel_limit *limit);

/* For a channel that got ROOM_NONE. Sets WARREN_FULL, and returns false. */
bool channel_limit_explain(const struct channel_limit *limit, warren_error *error);

/* ---- For the connection ---- */

void channel_limit_note_opening(struct channel_limit *limit, const struct channel *channel);
void channel_limit_note_opened(struct channel_limit *limit, struct channel *channel);
void channel_limit_note_ended(struct channel_limit *limit, struct channel *channel);
void channel_limit_note_turned_away(struct channel_limit *limit);
void channel_limit_note_connected(struct channel_limit *limit);

/* Call it before the connection's channels are ended. */
void channel_limit_note_loss(struct channel_limit *limit, const warren_error *error);

void channel_limit_stop_probing(struct channel_limit *limit);

#endif
