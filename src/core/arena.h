/* Memory that is handed out in pieces and freed all at once. It belongs to its owner's thread. */
#ifndef CORE_ARENA_H
#define CORE_ARENA_H

#include <stddef.h>

struct arena {
    char *next;
    char *end;
    struct arena_block *blocks;
};

/* Starts with `size` bytes at `room`, which stay the caller's, and goes to the heap after them. */
void arena_init(struct arena *arena, void *room, size_t size);

/* Aligned for any of our structs. NULL without memory. */
void *arena_allocate(struct arena *arena, size_t size);

/* A copy with a zero byte after it. NULL without memory. */
char *arena_copy(struct arena *arena, const void *data, size_t size);

void arena_free(struct arena *arena);

#endif
