/* Orders a queue's waiting messages by priority and position. The broker's lock guards it. */
#include "transport/memory/waiting.h"

void mem_waiting_init(struct mem_waiting *waiting, struct mem_priority_level *levels,
                      uint8_t max_priority) {
    *waiting = (struct mem_waiting){levels, max_priority};
    for (unsigned priority = 0; priority <= max_priority; priority++) {
        TAILQ_INIT(&levels[priority].entries);
        levels[priority].last_restored = NULL;
    }
}

static uint8_t priority_of(const struct mem_waiting *waiting, const struct mem_entry *entry) {
    const uint8_t priority = entry->routed.message->priority;
    return priority < waiting->max_priority ? priority : waiting->max_priority;
}

static struct mem_priority_level *level_for_adding(struct mem_waiting *waiting,
                                                   const struct mem_entry *entry) {
    const uint8_t priority = priority_of(waiting, entry);
    if (priority > waiting->top)
        waiting->top = priority;
    return &waiting->levels[priority];
}

void mem_waiting_append(struct mem_waiting *waiting, struct mem_entry *entry) {
    struct mem_priority_level *level = level_for_adding(waiting, entry);
    TAILQ_INSERT_TAIL(&level->entries, entry, link);
}

/* Requeues mostly come in order, so this searches from the previous one. */
void mem_waiting_restore(struct mem_waiting *waiting, struct mem_entry *entry) {
    struct mem_priority_level *level = level_for_adding(waiting, entry);
    struct mem_entry *before = level->last_restored;
    if (!before || before->position > entry->position)
        before = TAILQ_FIRST(&level->entries);
    while (before && before->position < entry->position)
        before = TAILQ_NEXT(before, link);
    if (before)
        TAILQ_INSERT_BEFORE(before, entry, link);
    else
        TAILQ_INSERT_TAIL(&level->entries, entry, link);
    level->last_restored = entry;
}

void mem_waiting_remove(struct mem_waiting *waiting, struct mem_entry *entry) {
    struct mem_priority_level *level = &waiting->levels[priority_of(waiting, entry)];
    TAILQ_REMOVE(&level->entries, entry, link);
    if (level->last_restored == entry)
        level->last_restored = NULL;
    while (waiting->top && TAILQ_EMPTY(&waiting->levels[waiting->top].entries))
        waiting->top--;
}
