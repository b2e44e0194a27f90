/* An entry is one message in one queue, and fills one cache line. The broker's lock guards it. */
#ifndef TRANSPORT_MEMORY_ENTRY_H
#define TRANSPORT_MEMORY_ENTRY_H

#include "transport/memory/routed_message.h"

enum mem_death { MEM_EXPIRED, MEM_REJECTED, MEM_OVERFLOWED, MEM_OVER_DELIVERY_LIMIT };

struct mem_entry {
    TAILQ_ENTRY(mem_entry) link;
    struct mem_queue *queue; /* Stays allocated while it has entries, even if deleted. */
    struct mem_routed_message routed;
    uint64_t position;
    instant expires;
    union {
        struct {
            uint32_t failures; /* How often it was requeued after a failed attempt. */
            bool redelivered;
            uint8_t death; /* An enum mem_death, while in the `dying` list. */
        };
        int64_t stored_ms; /* For a stream: when it was stored, since the epoch. */
    };
};

TAILQ_HEAD(mem_entry_list, mem_entry);

/* Takes its own references to `routed`. Returns NULL if out of memory. */
struct mem_entry *mem_entry_new(struct mem_queue *queue, struct mem_routed_message routed);
void mem_entry_free(struct mem_entry *entry);

#endif
