/* An arena allocator: many allocations that are freed together. Its owner's thread uses it. */
#ifndef CORE_ARENA_H
#define CORE_ARENA_H

#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { ARENA_BLOCK_SIZE = 512 }; /* What it takes from the block cache at a time. */

struct arena {
    char *next;
    char *end;
    struct arena_block *blocks;
};

/* Allocates from the caller's `size` bytes at `buffer` first, and then from the heap. */
void arena_init(struct arena *arena, void *buffer, size_t size);

/* Starts a new block with room for `size` bytes. Returns false if out of memory. */
__attribute__((cold)) bool arena_grow(struct arena *arena, size_t size);

/* The result is aligned for any of Warren's structs. Returns NULL if out of memory. */
static inline void *arena_allocate(struct arena *arena, size_t size) {
    size = (size + alignof(int64_t) - 1) / alignof(int64_t) * alignof(int64_t);
    if (size > (size_t)(arena->end - arena->next) && !arena_grow(arena, size))
        return NULL;
    void *piece = arena->next;
    arena->next += size;
    return piece;
}

/* Copies `data` and appends a zero byte. Returns NULL if out of memory. */
static inline char *arena_copy(struct arena *arena, const void *data, size_t size) {
    char *copy = arena_allocate(arena, size + 1);
    if (!copy)
        return NULL;
    copy[size] = '\0';
    return size ? memcpy(copy, data, size) : copy;
}

void arena_free(struct arena *arena);

#endif
