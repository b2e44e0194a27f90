/*
 * Entries indexed by increasing numbers, and removable in any order. It holds a channel's unsettled
 * deliveries by tag, or a stream's log by offset. The broker's lock guards it.
 */
#ifndef TRANSPORT_MEMORY_NUMBERED_LIST_H
#define TRANSPORT_MEMORY_NUMBERED_LIST_H

#include "transport/memory/batch.h"

#include <stdint.h>

struct mem_entry;

struct mem_numbered_item {
    uint64_t number;
    struct mem_entry *entry; /* NULL once removed. */
};

struct mem_numbered_list {
    struct mem_batch lines;
    size_t first; /* All items before this index are removed. */
    size_t kept;  /* The number of items not yet removed. */
};

/* `number` must be above all earlier ones. Returns false if out of memory. */
bool mem_numbered_list_add(struct mem_numbered_list *list, uint64_t number,
                           struct mem_entry *entry);

/* Returns the first item with at least that number, or NULL. It is valid until the next add. */
struct mem_numbered_item *mem_numbered_list_seek(const struct mem_numbered_list *list,
                                                 uint64_t number);

struct mem_entry *mem_numbered_list_take(struct mem_numbered_list *list,
                                         struct mem_numbered_item *line);

/* The list must be empty. It can be used again afterwards. */
void mem_numbered_list_free(struct mem_numbered_list *list);

#endif
