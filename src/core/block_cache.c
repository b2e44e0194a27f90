/* Memory for what is made with every message. Each thread owns its shelves; the depots are under
 * the lock. */
#include "core/block_cache.h"

#include "core/large_blocks.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#ifndef __has_feature
#define __has_feature(feature) 0 /* NOLINT(bugprone-reserved-identifier): Clang's name. */
#endif
/* Nothing is cached under a sanitizer. It has to see each block's end and each free, and the lock
 * here would order threads that are otherwise in a race. */
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer) ||                           \
    defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
#define CLASSES 0
#else
#define CLASSES 16
#endif

enum { LINE = 64, BATCH = 64, DEPOT_BYTES = 4 << 20 };

struct shelf {
    size_t count;
    void *blocks[2 * BATCH];
};

struct batch {
    struct batch *next;
    void *blocks[BATCH];
};

static struct depot {
    struct batch *full;
    struct batch *empty;
    size_t bytes;
} depots[CLASSES + 1];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t key;
static bool has_key;
static _Thread_local struct shelf *shelves;

static void clear_shelves(void *unused) {
    for (size_t lines = 1; lines <= CLASSES; lines++)
        while (shelves[lines].count)
            free(shelves[lines].blocks[--shelves[lines].count]);
    free(shelves);
    shelves = NULL;
}

/* Another thread may have been changing the depots at the fork. */
static void forget_depots(void) {
    memset(depots, 0, sizeof depots);
    pthread_mutex_init(&lock, NULL);
}

static void make_key(void) {
    pthread_atfork(NULL, NULL, forget_depots);
    has_key = pthread_key_create(&key, clear_shelves) == 0;
}

static bool set_up_shelves(void) {
    pthread_once(&once, make_key);
    shelves = has_key ? calloc(CLASSES + 1, sizeof *shelves) : NULL;
    if (shelves && pthread_setspecific(key, shelves) != 0)
        clear_shelves(NULL);
    return shelves != NULL;
}

static struct batch *take_first(struct batch **list) {
    struct batch *batch = *list;
    if (batch)
        *list = batch->next;
    return batch;
}

static void put_first(struct batch **list, struct batch *batch) {
    batch->next = *list;
    *list = batch;
}

static void restock(struct shelf *shelf, size_t lines) {
    struct depot *depot = &depots[lines];
    pthread_mutex_lock(&lock);
    struct batch *batch = take_first(&depot->full);
    if (batch) {
        memcpy(shelf->blocks, batch->blocks, sizeof batch->blocks);
        shelf->count = BATCH;
        depot->bytes -= BATCH * lines * LINE;
        put_first(&depot->empty, batch);
    }
    pthread_mutex_unlock(&lock);
}

static void pass_on(struct shelf *shelf, size_t lines) {
    struct depot *depot = &depots[lines];
    void **surplus = shelf->blocks + (shelf->count -= BATCH);
    struct batch *batch = NULL;
    pthread_mutex_lock(&lock);
    if (depot->bytes < DEPOT_BYTES && !(batch = take_first(&depot->empty)))
        batch = malloc(sizeof *batch);
    if (batch) {
        memcpy(batch->blocks, surplus, sizeof batch->blocks);
        depot->bytes += BATCH * lines * LINE;
        put_first(&depot->full, batch);
    }
    pthread_mutex_unlock(&lock);
    for (size_t i = 0; i < BATCH && !batch; i++)
        free(surplus[i]);
}

static size_t lines_for(size_t size) {
    return (size + LINE - 1) / LINE;
}

void *block_allocate(size_t size) {
    const size_t lines = lines_for(size);
    if (!CLASSES)
        return malloc(size);
    if (lines > CLASSES)
        return large_block_allocate(size);
    struct shelf *shelf = shelves || set_up_shelves() ? &shelves[lines] : NULL;
    if (shelf && !shelf->count)
        restock(shelf, lines);
    if (!shelf || !shelf->count)
        return aligned_alloc(LINE, lines * LINE);
    /* The next one was last used on another core, and will be written soon. */
    if (--shelf->count)
        for (size_t line = 0; line < lines; line++)
            __builtin_prefetch((char *)shelf->blocks[shelf->count - 1] + line * LINE, 1);
    return shelf->blocks[shelf->count];
}

void block_free(void *block, size_t size) {
    const size_t lines = lines_for(size);
    if (CLASSES && lines > CLASSES) {
        large_block_free(block, size);
        return;
    }
    if (!CLASSES || !(shelves || set_up_shelves())) {
        free(block);
        return;
    }
    struct shelf *shelf = &shelves[lines];
    shelf->blocks[shelf->count++] = block;
    if (shelf->count == (size_t)2 * BATCH)
        pass_on(shelf, lines);
}

void blocks_trim(void) {
    large_blocks_trim();
    pthread_mutex_lock(&lock);
    for (struct depot *depot = depots; depot <= &depots[CLASSES]; depot++) {
        for (struct batch *batch = NULL; (batch = take_first(&depot->full)); free(batch))
            for (size_t i = 0; i < BATCH; i++)
                free(batch->blocks[i]);
        while (depot->empty)
            free(take_first(&depot->empty));
        depot->bytes = 0;
    }
    pthread_mutex_unlock(&lock);
}
