/* The broker that all connections to one mem://NAME share. It has no thread: each connection's loop
 * takes its lock, does a batch of work, and wakes the loops that have news from it. */
#ifndef TRANSPORT_MEMORY_BROKER_H
#define TRANSPORT_MEMORY_BROKER_H

#include "core/hash.h"
#include "transport/memory/entry.h"
#include "transport/memory/peer.h"

struct mem_broker {
    UT_hash_handle hh; /* The registry's lock guards this and `users`. */
    size_t users;
    char name[NAME_SIZE];

    pthread_mutex_t lock;
    instant now; /* When the lock was taken. */
    struct mem_exchange *exchanges;
    struct mem_queue *queues;
    uint64_t searches;
    /* The latest search's route and what it found, while the lock is held and no command runs. */
    const struct mem_label *routed;
    struct mem_queue *targets;
    struct mem_labels dead_letter_labels;
    LIST_HEAD(, mem_peer) peers;
    LIST_HEAD(, mem_fault_injector) injectors;

    /* What a change has set off, to be worked off in a loop rather than by recursion. */
    TAILQ_HEAD(, mem_queue) stirred;
    struct mem_entry_list dying;
    SLIST_HEAD(, mem_peer) to_wake;

    /* One peer's loop at a time keeps a timer for the earliest timer. */
    struct timer_heap timers;
    struct mem_peer *timekeeper;
};

/* A broker lives from its first acquiring to its last release. NULL without memory. */
struct mem_broker *mem_broker_acquire(const char *name);
void mem_broker_release(struct mem_broker *broker);

/* Acquires the broker at that address for a peer. False without memory. */
bool mem_broker_join(const struct address *address, struct mem_peer *peer);

/* Ends the peer's channels and exclusive queues. Takes the lock itself. */
void mem_broker_leave(struct mem_peer *peer);

/* For the peer's own loop. Locking lets the messages and queues expire that are due. */
void mem_broker_lock(struct mem_peer *peer);
void mem_broker_unlock(struct mem_peer *peer);

/* The same for a thread that has no peer. */
void mem_broker_lock_from_outside(struct mem_broker *broker);
void mem_broker_unlock_from_outside(struct mem_broker *broker);

/* Ends a peer's channels and exclusive queues, under the lock. */
void mem_broker_drop_resources(struct mem_peer *peer);

/* Makes the deliveries and dead letters that are due after a change. */
void mem_broker_catch_up(struct mem_broker *broker);

#endif
