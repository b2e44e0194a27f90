/* A growing array of equal items, filled and then worked off whole. It belongs to its holder. */
#ifndef TRANSPORT_MEMORY_BATCH_H
#define TRANSPORT_MEMORY_BATCH_H

#include <stdbool.h>
#include <stddef.h>

struct mem_batch {
    void *items;
    size_t count;
    size_t capacity;
};

bool mem_batch_grow(struct mem_batch *batch, size_t item_size);

/* Room for one more item. NULL without memory. */
static inline void *mem_batch_add(struct mem_batch *batch, size_t item_size) {
    if (batch->count == batch->capacity && !mem_batch_grow(batch, item_size))
        return NULL;
    return (char *)batch->items + batch->count++ * item_size;
}

/* Empties it, and keeps the room unless a burst made it unusually large. */
void mem_batch_reset(struct mem_batch *batch);

void mem_batch_free(struct mem_batch *batch);

#endif
