/* An arena allocator: many allocations that are freed together. Its owner's thread uses it. */
#include "core/arena.h"

#include "core/block_cache.h"

#include <stdalign.h>
#include <stdlib.h>

struct arena_block {
    struct arena_block *next;
    bool is_cached;
    alignas(max_align_t) char buffer[];
};

void arena_init(struct arena *arena, void *buffer, size_t size) {
    *arena = (struct arena){.next = buffer, .end = (char *)buffer + size};
}

bool arena_grow(struct arena *arena, size_t size) {
    const size_t usual = ARENA_BLOCK_SIZE - sizeof(struct arena_block);
    const size_t capacity = size > usual ? size : usual;
    struct arena_block *block =
        size > usual ? malloc(sizeof *block + size) : block_allocate(ARENA_BLOCK_SIZE);
    if (!block)
        return false;
    block->next = arena->blocks;
    block->is_cached = size <= usual;
    *arena =
        (struct arena){.next = block->buffer, .end = block->buffer + capacity, .blocks = block};
    return true;
}

void arena_free(struct arena *arena) {
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        if (block->is_cached)
            block_free(block, ARENA_BLOCK_SIZE);
        else
            free(block);
    }
}
