/* Memory that is freed all at once, up to a limit. One thread at a time uses an arena. */
#include "arena.h"

#include <stdlib.h>
#include <sys/param.h>

enum { SMALLEST_BLOCK = 2048, LARGEST_SHARED_BLOCK = 1 << 20 };

struct limited_arena_block {
    struct limited_arena_block *next;
    uint64_t buffer[];
};

bool limited_arena_grow(struct limited_arena *arena, size_t size) {
    size = MAX(size, MIN(arena->taken + SMALLEST_BLOCK, LARGEST_SHARED_BLOCK));
    arena->is_at_limit = size > arena->limit - arena->taken;
    struct limited_arena_block *block = arena->is_at_limit ? NULL : malloc(sizeof *block + size);
    if (!block)
        return false;
    block->next = arena->blocks;
    arena->blocks = block;
    arena->taken += size;
    arena->next = (char *)block->buffer;
    arena->end = arena->next + size;
    return true;
}

void limited_arena_free(struct limited_arena *arena) {
    while (arena->blocks) {
        struct limited_arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
}
