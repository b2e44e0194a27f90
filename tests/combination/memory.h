/* Counts the memory that a node holds for what it has received: the blocks of core/block_cache.h
 * that its I/O thread allocated, which are messages and deliveries. Any thread. */
#ifndef COMBINATION_MEMORY_H
#define COMBINATION_MEMORY_H

#include <stdatomic.h>
#include <warren/node.h>

struct memory_account {
    atomic_long blocks;
    atomic_long bodies; /* Their bytes, in units of BODY_SIZE. mem:// shares bodies, so none. */
    atomic_long ever_allocated;
};

/* `account` must outlast the blocks. */
void memory_watch(warren_node *node, struct memory_account *account);

#endif
