/*
 * A session is the broker's side of a channel: its consumer, its unsettled deliveries and its
 * confirms. The broker's lock guards it.
 */
#ifndef TRANSPORT_MEMORY_SESSION_H
#define TRANSPORT_MEMORY_SESSION_H

#include "transport/memory/queue.h"

struct mem_session {
    struct mem_peer *peer;
    channel_number number;
    uint16_t next_prefetch;

    struct mem_numbered_list unsettled;
    uint64_t last_tag;

    bool confirming;
    uint64_t published;
    uint64_t confirmed;
    LIST_ENTRY(mem_session) owed_link; /* Linked while `confirmed` is behind `published`. */

    struct mem_queue *queue; /* The queue that it consumes from, or NULL. */
    int64_t priority;
    uint16_t prefetch;
    uint64_t first_tag; /* Lower tags belong to an earlier consumer. */
    size_t held;
    uint64_t offset; /* The next offset to read, in a stream. */
    bool is_taker;
    TAILQ_ENTRY(mem_session) consumer_link;
    TAILQ_ENTRY(mem_session) taker_link;
};

void mem_session_open(struct mem_peer *peer, channel_number number);

/* Frees the session and notifies its peer. `error` is NULL if the peer asked for the close. */
void mem_session_close(struct mem_session *session, const warren_error *error,
                       bool refused_command);

/* Requeues the session's unsettled deliveries, and frees it. */
void mem_session_free(struct mem_session *session);

/* Counts a publish on a channel that confirms. A refusal is told at once. */
void mem_session_count_publish(struct mem_session *session, bool accepted);

/* If it returns false, close the channel with `error`. */
bool mem_session_settle(struct mem_session *session, uint64_t tag, enum settlement settlement,
                        warren_error *error);

/* Confirms all that the peer has published, with one notice for each channel. */
void mem_sessions_confirm(struct mem_peer *peer);

void mem_session_consume(struct mem_session *session, struct mem_queue *queue, int64_t priority);

/* Gives its consumer a new prefetch, against which earlier deliveries do not count. */
void mem_session_renew(struct mem_session *session);

/* Ends its consumer, if it has one. An auto-delete queue goes with its last. */
void mem_session_cancel(struct mem_session *session);

/* The same, but the broker decided it, so the peer gets on_cancelled. */
void mem_session_evict(struct mem_session *session);

/* The session must be in its queue's `takers`. Takes ownership of the entry. */
void mem_session_deliver(struct mem_session *session, struct mem_entry *entry);

/* The same without a consumer. Returns false if out of memory. */
bool mem_session_hand_over(struct mem_session *session, struct mem_entry *entry);

#endif
