/*
 * A cache of the blocks that large bodies and packs need. malloc gives a burst of those back to the
 * kernel, and the next burst then pays for a page fault and a cleared page every 4 KiB. For
 * block_cache.c. Safe on any thread.
 */
#ifndef CORE_LARGE_BLOCKS_H
#define CORE_LARGE_BLOCKS_H

#include <stddef.h>

/* Sizes that it does not cache go straight to malloc and free. */
void *large_block_allocate(size_t size);
void large_block_free(void *block, size_t size);

void large_blocks_trim(void);

#endif
