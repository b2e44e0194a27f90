/* Keeps freed blocks by size, with eight sizes to each power of two. The lock guards the cache. */
#include "core/large_blocks.h"

#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

enum {
    LEAST_BITS = 14, /* 16 KiB */
    MOST_BITS = 20,  /* 1 MiB */
    STEP_BITS = 3,
    CLASSES = (MOST_BITS - LEAST_BITS) << STEP_BITS,
    MOST_BYTES = 8 << 20,
};

struct cached_block {
    struct cached_block *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct cache {
    struct cached_block *blocks[CLASSES];
    size_t bytes;
    size_t next_evicted; /* A class. */
} cache;

static bool is_cached(size_t size) {
    return size > 1 << LEAST_BITS && size <= 1 << MOST_BITS;
}

static size_t class_of(size_t size) {
    const size_t bits = sizeof(long) * CHAR_BIT - 1 - (size_t)__builtin_clzl(size - 1);
    return ((bits - LEAST_BITS - 1) << STEP_BITS) + ((size - 1) >> (bits - STEP_BITS));
}

static size_t size_of(size_t class) {
    const size_t steps = (1 << STEP_BITS) + class % (1 << STEP_BITS) + 1;
    return steps << (LEAST_BITS - STEP_BITS + (class >> STEP_BITS));
}

/* Call it with the lock held. Returns NULL if it has none. */
static struct cached_block *take(size_t class) {
    struct cached_block *block = cache.blocks[class];
    if (block) {
        cache.blocks[class] = block->next;
        cache.bytes -= size_of(class);
    }
    return block;
}

void *large_block_allocate(size_t size) {
    if (!is_cached(size))
        return malloc(size);
    const size_t class = class_of(size);
    pthread_mutex_lock(&lock);
    void *block = take(class);
    pthread_mutex_unlock(&lock);
    return block ? block : malloc(size_of(class));
}

void large_block_free(void *block, size_t size) {
    if (!is_cached(size)) {
        free(block);
        return;
    }
    const size_t class = class_of(size);
    struct cached_block *cached = block;
    pthread_mutex_lock(&lock);
    cached->next = cache.blocks[class];
    cache.blocks[class] = cached;
    cache.bytes += size_of(class);
    /* Each class gives way in turn, so that sizes which are no longer used do not fill it. */
    while (cache.bytes > MOST_BYTES)
        free(take(cache.next_evicted++ % CLASSES));
    pthread_mutex_unlock(&lock);
}

void large_blocks_trim(void) {
    pthread_mutex_lock(&lock);
    while (cache.bytes)
        free(take(cache.next_evicted++ % CLASSES));
    pthread_mutex_unlock(&lock);
}

/* Another thread may have been changing the cache at the fork. */
static void forget_blocks(void) {
    cache = (struct cache){0};
    pthread_mutex_init(&lock, NULL);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_blocks);
}
