/* A queue entry's life. The broker's lock guards it. */
#include "transport/memory/entry.h"

#include "core/recycler.h"
#include "transport/memory/queue.h"

struct mem_entry *mem_entry_new(struct mem_queue *queue, struct mem_mail mail) {
    struct mem_entry *entry = block_allocate(sizeof *entry);
    if (!entry)
        return NULL;
    *entry = (struct mem_entry){.queue = queue, .mail = mem_mail_ref(mail), .expires = NEVER};
    queue->holders++;
    return entry;
}

void mem_entry_free(struct mem_entry *entry) {
    mem_mail_release(entry->mail);
    mem_queue_release(entry->queue);
    block_free(entry, sizeof *entry);
}
