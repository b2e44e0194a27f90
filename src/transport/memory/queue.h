/*
 * A queue: its waiting messages, its limits and its consumers. The broker's lock guards it. A
 * change only marks the queue as `stirred`. The deliveries and expiries that follow from the change
 * happen later, in mem_broker_catch_up.
 */
#ifndef TRANSPORT_MEMORY_QUEUE_H
#define TRANSPORT_MEMORY_QUEUE_H

#include "transport/memory/broker.h"
#include "transport/memory/numbered_list.h"
#include "transport/memory/settings.h"
#include "transport/memory/waiting.h"

TAILQ_HEAD(mem_session_list, mem_session);
LIST_HEAD(mem_binding_list, mem_binding);

struct mem_queue {
    struct mem_broker *broker;
    uint64_t last_search;
    struct mem_queue *next_target;
    size_t holders; /* References: each entry, and the broker until it is deleted. */
    bool deleted;
    bool stirred;
    TAILQ_ENTRY(mem_queue) stirred_link;

    struct mem_waiting waiting;
    struct mem_numbered_list log; /* A stream uses this instead of `waiting`. */
    uint64_t next_position;
    int64_t length;
    int64_t bytes;

    struct mem_session_list consumers; /* Oldest first. */
    struct mem_session_list takers; /* Those below their prefetch: by priority, then round robin. */
    uint32_t consumer_count;
    bool has_exclusive_consumer; /* Only meaningful while it has a consumer. */

    struct mem_settings settings;
    struct timer head_expiry;
    struct timer disuse;
    struct mem_entry_list retained; /* At-least-once dead letters that no queue has taken yet. */
    struct timer retention;
    struct mem_peer *owner; /* If it is exclusive. */
    LIST_ENTRY(mem_queue) owner_link;
    struct mem_binding_list bindings;
    UT_hash_handle hh;
    char name[NAME_SIZE];
    struct mem_priority_level levels[]; /* For `waiting`. */
};

struct mem_queue *mem_queue_find(const struct mem_broker *broker, const char *name);

/* `owner` is NULL unless the queue is exclusive. Returns NULL if out of memory. */
struct mem_queue *mem_queue_add(struct mem_broker *broker, const char *name,
                                const struct mem_settings *settings, struct mem_peer *owner);
void mem_queue_delete(struct mem_queue *queue);
void mem_queue_release(struct mem_queue *queue);
void mem_queue_purge(struct mem_queue *queue);

/* Drops the waiting messages that a restart of the broker would lose. */
void mem_queue_drop_transient(struct mem_queue *queue);

/* Restarts the x-expires timer, or stops it while the queue has consumers. */
void mem_queue_note_use(struct mem_queue *queue);

/* Returns false if the queue refuses the message, or if out of memory. */
bool mem_queue_put(struct mem_queue *queue, struct mem_routed_message routed, int64_t ttl_ms);

/* For a basic.get. Returns NULL if no message waits. */
struct mem_entry *mem_queue_take(struct mem_queue *queue);

/* Takes ownership of a delivered entry, and frees, requeues or dead-letters it. */
void mem_queue_settle(struct mem_entry *entry, enum settlement settlement);

void mem_queue_stir(struct mem_queue *queue);

/* Delivers, expires and drops a changed queue's messages, as far as it can. */
void mem_queue_advance(struct mem_queue *queue);

#endif
