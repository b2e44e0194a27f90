/* An arena allocator: many allocations that are freed together. Its owner's thread uses it. */
#ifndef CORE_ARENA_H
#define CORE_ARENA_H

#include <stddef.h>

struct arena {
    char *next;
    char *end;
    struct arena_block *blocks;
};

/* Allocates from the caller's `size` bytes at `buffer` first, and then from the heap. */
void arena_init(struct arena *arena, void *buffer, size_t size);

/* The result is aligned for any of Warren's structs. Returns NULL if out of memory. */
void *arena_allocate(struct arena *arena, size_t size);

/* Copies `data` and appends a zero byte. Returns NULL if out of memory. */
char *arena_copy(struct arena *arena, const void *data, size_t size);

void arena_free(struct arena *arena);

#endif
