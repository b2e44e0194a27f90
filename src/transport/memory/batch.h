/*
 * A growable array of equal-sized items, which is filled and then processed as a whole. It has no
 * lock of its own.
 */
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

/* Appends an uninitialised item and returns it, or NULL if out of memory. */
static inline void *mem_batch_add(struct mem_batch *batch, size_t item_size) {
    if (batch->count == batch->capacity && !mem_batch_grow(batch, item_size))
        return NULL;
    return (char *)batch->items + batch->count++ * item_size;
}

/* Empties the array. It keeps its memory, unless a burst made it unusually large. */
void mem_batch_reset(struct mem_batch *batch);

void mem_batch_free(struct mem_batch *batch);

#endif
