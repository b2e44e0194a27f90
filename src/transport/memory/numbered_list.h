/* Entries under rising numbers, which may leave in any order: a channel's unsettled deliveries by
 * tag, or a stream's log by offset. The broker's lock guards it. */
#ifndef TRANSPORT_MEMORY_NUMBERED_LIST_H
#define TRANSPORT_MEMORY_NUMBERED_LIST_H

#include "transport/memory/batch.h"

#include <stdint.h>

struct mem_entry;

struct mem_numbered_item {
    uint64_t number;
    struct mem_entry *entry; /* NULL once it was taken. */
};

struct mem_numbered_list {
    struct mem_batch lines;
    size_t first; /* All lines before it were taken. */
    size_t kept;  /* The lines that were not. */
};

/* `number` is above all earlier ones. False without memory. */
bool mem_numbered_list_add(struct mem_numbered_list *list, uint64_t number,
                           struct mem_entry *entry);

/* The first line with at least that number, or NULL. It is valid until the next addition. */
struct mem_numbered_item *mem_numbered_list_seek(const struct mem_numbered_list *list,
                                                 uint64_t number);

struct mem_entry *mem_numbered_list_take(struct mem_numbered_list *list,
                                         struct mem_numbered_item *line);

/* For an empty list, which can be used again. */
void mem_numbered_list_free(struct mem_numbered_list *list);

#endif
