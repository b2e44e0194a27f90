/*
 * A growable array of equal-sized items, which is filled and then processed as a whole. It has no
 * lock of its own.
 */
#include "transport/memory/batch.h"

#include <stdlib.h>

enum { FIRST_CAPACITY = 16, KEPT_CAPACITY = 16384 };

bool mem_batch_grow(struct mem_batch *batch, size_t item_size) {
    const size_t capacity = batch->capacity ? 2 * batch->capacity : FIRST_CAPACITY;
    void *items = reallocarray(batch->items, capacity, item_size);
    if (!items)
        return false;
    batch->items = items;
    batch->capacity = capacity;
    return true;
}

void mem_batch_reset(struct mem_batch *batch) {
    batch->count = 0;
    if (batch->capacity > KEPT_CAPACITY)
        mem_batch_free(batch);
}

void mem_batch_free(struct mem_batch *batch) {
    free(batch->items);
    *batch = (struct mem_batch){0};
}
