/* Memory that is freed all at once, up to a limit. One thread at a time uses an arena. */
#ifndef PROTOBUF_ARENA_H
#define PROTOBUF_ARENA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct limited_arena {
    char *next;
    char *end;
    struct limited_arena_block *blocks;
    size_t taken; /* From the heap. */
    size_t limit;
    bool is_at_limit; /* Why an allocation has failed, if not for lack of memory. */
};

/* Allocates from the caller's `size` bytes at `buffer` first. `buffer` is aligned for uint64_t. */
static inline struct limited_arena limited_arena_on(void *buffer, size_t size, size_t limit) {
    return (struct limited_arena){buffer, (char *)buffer + size, .limit = limit};
}

/* Makes room for `size` more bytes. */
bool limited_arena_grow(struct limited_arena *arena, size_t size);

/* The result is aligned for any field of a message. */
static inline void *limited_arena_allocate(struct limited_arena *arena, size_t size) {
    size = (size + sizeof(uint64_t) - 1) & ~(sizeof(uint64_t) - 1);
    if (size > (size_t)(arena->end - arena->next) && !limited_arena_grow(arena, size))
        return NULL;
    arena->next += size;
    return arena->next - size;
}

void limited_arena_free(struct limited_arena *arena);

#endif
