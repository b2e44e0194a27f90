/* Memory for what is made with every message. Any thread.
 *
 * One thread makes such a block and another frees it, which is malloc's slow path. Here each thread
 * keeps the blocks that it frees, and they pass between threads a batch at a time. */
#ifndef CORE_BLOCK_CACHE_H
#define CORE_BLOCK_CACHE_H

#include <stddef.h>

/* NULL without memory. */
void *block_allocate(size_t size);

/* `size` is what the block was allocated with. */
void block_free(void *block, size_t size);

/* Frees the blocks that no thread has on its own shelves: up to 4 MiB of each size. */
void blocks_trim(void);

#endif
