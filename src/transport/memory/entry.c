/* Creates and frees queue entries. The broker's lock must be held. */
#include "transport/memory/entry.h"

#include "core/block_cache.h"
#include "transport/memory/queue.h"

struct mem_entry *mem_entry_new(struct mem_queue *queue, struct mem_routed_message routed) {
    struct mem_entry *entry = block_allocate(sizeof *entry);
    if (!entry)
        return NULL;
    *entry = (struct mem_entry){
        .queue = queue, .routed = mem_routed_message_ref(routed), .expires = NEVER};
    queue->holders++;
    return entry;
}

void mem_entry_free(struct mem_entry *entry) {
    mem_routed_message_release(entry->routed);
    mem_queue_release(entry->queue);
    block_free(entry, sizeof *entry);
}
