/*
 * The messages that wait in a queue: the highest priority first, and the oldest first within a
 * priority. The broker's lock guards it.
 */
#ifndef TRANSPORT_MEMORY_WAITING_H
#define TRANSPORT_MEMORY_WAITING_H

#include "transport/memory/entry.h"

struct mem_priority_level {
    struct mem_entry_list entries; /* Sorted by position. */
    struct mem_entry *last_restored;
};

struct mem_waiting {
    struct mem_priority_level *levels; /* One for each priority, from 0 to `max_priority`. */
    uint8_t max_priority;
    uint8_t top; /* The highest level that has an entry, or 0. */
};

/* `levels` must outlive it. */
void mem_waiting_init(struct mem_waiting *waiting, struct mem_priority_level *levels,
                      uint8_t max_priority);

/* Returns NULL if nothing waits. */
static inline struct mem_entry *mem_waiting_head(const struct mem_waiting *waiting) {
    return TAILQ_FIRST(&waiting->levels[waiting->top].entries);
}

/* The entry's position must be above all earlier ones. */
void mem_waiting_append(struct mem_waiting *waiting, struct mem_entry *entry);

/* Puts back an entry that was taken, at its old position. */
void mem_waiting_restore(struct mem_waiting *waiting, struct mem_entry *entry);

void mem_waiting_remove(struct mem_waiting *waiting, struct mem_entry *entry);

#endif
