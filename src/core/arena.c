/* An arena allocator: many allocations that are freed together. Its owner's thread uses it. */
#include "core/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_SIZE = 512, ALIGNMENT = alignof(int64_t) };

struct arena_block {
    struct arena_block *next;
    alignas(max_align_t) char buffer[];
};

void arena_init(struct arena *arena, void *buffer, size_t size) {
    *arena = (struct arena){.next = buffer, .end = (char *)buffer + size};
}

void *arena_allocate(struct arena *arena, size_t size) {
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (size > (size_t)(arena->end - arena->next)) {
        const size_t capacity = size > BLOCK_SIZE ? size : BLOCK_SIZE;
        struct arena_block *block = malloc(sizeof *block + capacity);
        if (!block)
            return NULL;
        block->next = arena->blocks;
        *arena =
            (struct arena){.next = block->buffer, .end = block->buffer + capacity, .blocks = block};
    }
    void *piece = arena->next;
    arena->next += size;
    return piece;
}

char *arena_copy(struct arena *arena, const void *data, size_t size) {
    char *copy = arena_allocate(arena, size + 1);
    if (!copy)
        return NULL;
    if (size)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

void arena_free(struct arena *arena) {
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
}
