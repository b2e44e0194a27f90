/* The pool of queue entries. The broker's lock guards it. */
#include "transport/memory/entry.h"

#include "transport/memory/queue.h"

enum { MOST_SPARE_ENTRIES = 16384 };

static struct mem_entry *take_spare(struct mem_entry_pool *pool) {
    struct mem_entry *entry = pool->spare;
    pool->spare = TAILQ_NEXT(entry, link);
    pool->count--;
    return entry;
}

struct mem_entry *mem_entry_new(struct mem_queue *queue, struct mem_mail mail) {
    struct mem_entry_pool *pool = &queue->broker->entries;
    struct mem_entry *entry = pool->spare ? take_spare(pool) : malloc(sizeof *entry);
    if (!entry)
        return NULL;
    *entry = (struct mem_entry){.queue = queue, .mail = mem_mail_ref(mail), .expires = NEVER};
    queue->holders++;
    return entry;
}

void mem_entry_free(struct mem_entry *entry) {
    struct mem_entry_pool *pool = &entry->queue->broker->entries;
    mem_mail_release(entry->mail);
    mem_queue_release(entry->queue);
    if (pool->count == MOST_SPARE_ENTRIES) {
        free(entry);
        return;
    }
    TAILQ_NEXT(entry, link) = pool->spare;
    pool->spare = entry;
    pool->count++;
}

void mem_entry_pool_free(struct mem_entry_pool *pool) {
    while (pool->spare)
        free(take_spare(pool));
}
