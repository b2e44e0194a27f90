/* An arena allocator: many allocations that are freed together. Its owner's thread uses it. */
#include "core/arena.h"

#include <stdalign.h>
#include <stdlib.h>

enum { BLOCK_SIZE = 512 };

struct arena_block {
    struct arena_block *next;
    alignas(max_align_t) char buffer[];
};

void arena_init(struct arena *arena, void *buffer, size_t size) {
    *arena = (struct arena){.next = buffer, .end = (char *)buffer + size};
}

bool arena_grow(struct arena *arena, size_t size) {
    const size_t capacity = size > BLOCK_SIZE ? size : BLOCK_SIZE;
    struct arena_block *block = malloc(sizeof *block + capacity);
    if (!block)
        return false;
    block->next = arena->blocks;
    *arena =
        (struct arena){.next = block->buffer, .end = block->buffer + capacity, .blocks = block};
    return true;
}

void arena_free(struct arena *arena) {
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
}
