/* A message's place in one queue, which fills one cache line. The broker's lock guards it. */
#ifndef TRANSPORT_MEMORY_ENTRY_H
#define TRANSPORT_MEMORY_ENTRY_H

#include "transport/memory/routed_message.h"

enum mem_death { MEM_EXPIRED, MEM_REJECTED, MEM_OVERFLOWED, MEM_OVER_DELIVERY_LIMIT };

struct mem_entry {
    TAILQ_ENTRY(mem_entry) link;
    struct mem_queue *queue; /* Stays in memory while it has entries, even once it is deleted. */
    struct mem_routed_message routed;
    uint64_t position;
    instant expires;
    union {
        struct {
            uint32_t failures; /* The deliveries that came back after they were tried. */
            bool redelivered;
            uint8_t death; /* An enum mem_death, once it is among the dying. */
        };
        int64_t stored_ms; /* In a stream's log: since the epoch. */
    };
};

TAILQ_HEAD(mem_entry_list, mem_entry);

/* Takes references of its own to `routed`. NULL without memory. */
struct mem_entry *mem_entry_new(struct mem_queue *queue, struct mem_routed_message routed);
void mem_entry_free(struct mem_entry *entry);

#endif
