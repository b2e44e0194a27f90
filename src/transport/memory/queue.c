/*
 * Creates and deletes queues, and stores and delivers their messages. The broker's lock must be
 * held.
 */
#include "transport/memory/queue.h"

#include "core/container.h"
#include "transport/memory/dead_letter.h"
#include "transport/memory/exchange.h"
#include "transport/memory/session.h"
#include "transport/memory/stream.h"

struct mem_queue *mem_queue_find(const struct mem_broker *broker, const char *name) {
    struct mem_queue *queue = NULL;
    HASH_FIND_STR(broker->queues, name, queue);
    return queue;
}

static void on_head_expiry(struct timer *timer) {
    mem_queue_stir(CONTAINER_OF(timer, struct mem_queue, head_expiry));
}

static void on_disuse(struct timer *timer) {
    mem_queue_delete(CONTAINER_OF(timer, struct mem_queue, disuse));
}

static void on_retention_over(struct timer *timer) {
    struct mem_queue *queue = CONTAINER_OF(timer, struct mem_queue, retention);
    TAILQ_CONCAT(&queue->broker->dying, &queue->retained, link);
}

struct mem_queue *mem_queue_add(struct mem_broker *broker, const char *name,
                                const struct mem_settings *settings, struct mem_peer *owner) {
    struct mem_queue *queue =
        malloc(sizeof *queue + (settings->max_priority + 1U) * sizeof *queue->levels);
    if (!queue)
        return NULL;
    *queue = (struct mem_queue){.broker = broker,
                                .holders = 1,
                                .settings = *settings,
                                .head_expiry.expired = on_head_expiry,
                                .disuse.expired = on_disuse,
                                .retention.expired = on_retention_over,
                                .owner = owner};
    text_format(queue->name, sizeof queue->name, "%s", name);
    HASH_ADD_STR(broker->queues, name, queue);
    if (!HASH_WAS_ADDED(queue)) {
        free(queue);
        return NULL;
    }
    json_incref(settings->arguments);
    mem_waiting_init(&queue->waiting, queue->levels, settings->max_priority);
    TAILQ_INIT(&queue->retained);
    TAILQ_INIT(&queue->consumers);
    TAILQ_INIT(&queue->takers);
    if (owner)
        LIST_INSERT_HEAD(&owner->exclusive_queues, queue, owner_link);
    return queue;
}

void mem_queue_stir(struct mem_queue *queue) {
    if (queue->stirred)
        return;
    queue->stirred = true;
    TAILQ_INSERT_TAIL(&queue->broker->stirred, queue, stirred_link);
}

static void calm(struct mem_queue *queue) {
    if (queue->stirred)
        TAILQ_REMOVE(&queue->broker->stirred, queue, stirred_link);
    queue->stirred = false;
}

void mem_queue_delete(struct mem_queue *queue) {
    struct mem_broker *broker = queue->broker;
    queue->deleted = true;
    broker->routed = NULL;
    while (!TAILQ_EMPTY(&queue->consumers))
        mem_session_evict(TAILQ_FIRST(&queue->consumers));
    mem_queue_purge(queue);
    mem_stream_clear(queue);
    mem_unbind_queue(queue);
    calm(queue);
    timer_clear(&broker->timers, &queue->head_expiry);
    timer_clear(&broker->timers, &queue->disuse);
    timer_clear(&broker->timers, &queue->retention);
    if (queue->owner)
        LIST_REMOVE(queue, owner_link);
    HASH_DEL(broker->queues, queue);
    mem_queue_release(queue);
}

void mem_queue_release(struct mem_queue *queue) {
    if (--queue->holders > 0)
        return;
    json_decref(queue->settings.arguments);
    free(queue);
}

void mem_queue_note_use(struct mem_queue *queue) {
    struct mem_broker *broker = queue->broker;
    timer_set(&broker->timers, &queue->disuse,
              queue->consumer_count ? NEVER
                                    : clock_add_ms(broker->now, queue->settings.expires_ms));
}

static int64_t size_of(const struct mem_entry *entry) {
    return (int64_t)entry->routed.message->size;
}

static void count_added(struct mem_queue *queue, const struct mem_entry *entry) {
    queue->length++;
    queue->bytes += size_of(entry);
    mem_queue_stir(queue);
}

static struct mem_entry *take(struct mem_queue *queue, struct mem_entry *entry) {
    mem_waiting_remove(&queue->waiting, entry);
    queue->length--;
    queue->bytes -= size_of(entry);
    return entry;
}

static struct mem_entry *take_head(struct mem_queue *queue) {
    return take(queue, mem_waiting_head(&queue->waiting));
}

void mem_queue_purge(struct mem_queue *queue) {
    while (mem_waiting_head(&queue->waiting))
        mem_entry_free(take_head(queue));
    for (struct mem_entry *entry = NULL; (entry = TAILQ_FIRST(&queue->retained));) {
        TAILQ_REMOVE(&queue->retained, entry, link);
        mem_entry_free(entry);
    }
}

/* The other types of queue store every message on disk. */
void mem_queue_drop_transient(struct mem_queue *queue) {
    if (queue->settings.type != MEM_CLASSIC)
        return;
    for (unsigned priority = 0; priority <= queue->settings.max_priority; priority++) {
        for (struct mem_entry *next = TAILQ_FIRST(&queue->levels[priority].entries); next;) {
            struct mem_entry *entry = next;
            next = TAILQ_NEXT(entry, link);
            if (!entry->routed.message->persistent)
                mem_entry_free(take(queue, entry));
        }
    }
    mem_queue_stir(queue);
}

static bool is_over_limit(const struct mem_queue *queue, const struct mem_entry *newcomer) {
    return queue->length + (newcomer != NULL) > queue->settings.max_length ||
           queue->bytes + (newcomer ? size_of(newcomer) : 0) > queue->settings.max_bytes;
}

bool mem_queue_put(struct mem_queue *queue, struct mem_routed_message routed, int64_t ttl_ms) {
    const struct mem_settings *settings = &queue->settings;
    if (settings->type == MEM_STREAM)
        return mem_stream_append(queue, routed);
    struct mem_entry *entry = mem_entry_new(queue, routed);
    if (!entry)
        return false;
    if (settings->overflow != MEM_DROP_HEAD && is_over_limit(queue, entry)) {
        if (settings->overflow == MEM_REJECT_PUBLISH_DLX)
            mem_dead_letter(entry, MEM_OVERFLOWED);
        else
            mem_entry_free(entry);
        return false;
    }
    entry->position = queue->next_position++;
    if (settings->ttl_ms < ttl_ms)
        ttl_ms = settings->ttl_ms;
    if (ttl_ms != MEM_NO_LIMIT)
        entry->expires = clock_add_ms(queue->broker->now, ttl_ms);
    mem_waiting_append(&queue->waiting, entry);
    count_added(queue, entry);
    return true;
}

static void requeue(struct mem_queue *queue, struct mem_entry *entry) {
    entry->redelivered = true;
    mem_waiting_restore(&queue->waiting, entry);
    count_added(queue, entry);
}

void mem_queue_settle(struct mem_entry *entry, enum settlement settlement) {
    struct mem_queue *queue = entry->queue;
    if (settlement == SETTLE_ACK || settlement == SETTLE_ACK_THROUGH || queue->deleted ||
        queue->settings.type == MEM_STREAM)
        mem_entry_free(entry);
    else if (settlement == SETTLE_REJECT)
        mem_dead_letter(entry, MEM_REJECTED);
    else if (settlement == SETTLE_REQUEUE && ++entry->failures > queue->settings.delivery_limit)
        mem_dead_letter(entry, MEM_OVER_DELIVERY_LIMIT);
    else
        requeue(queue, entry);
}

static void deliver_and_expire(struct mem_queue *queue) {
    const instant now = queue->broker->now;
    for (const struct mem_entry *head = mem_waiting_head(&queue->waiting); head;
         head = mem_waiting_head(&queue->waiting)) {
        struct mem_session *taker = TAILQ_FIRST(&queue->takers);
        /* A message with a TTL of 0 is still delivered if a consumer can take it at once. */
        if (taker && head->expires >= now)
            mem_session_deliver(taker, take_head(queue));
        else if (head->expires <= now)
            mem_dead_letter(take_head(queue), MEM_EXPIRED);
        else
            return;
    }
}

/* As on RabbitMQ, a message expires only once it is at the head. */
static instant advance_waiting(struct mem_queue *queue) {
    deliver_and_expire(queue);
    while (queue->settings.overflow == MEM_DROP_HEAD && is_over_limit(queue, NULL))
        mem_dead_letter(take_head(queue), MEM_OVERFLOWED);
    const struct mem_entry *head = mem_waiting_head(&queue->waiting);
    return head ? head->expires : NEVER;
}

struct mem_entry *mem_queue_take(struct mem_queue *queue) {
    mem_queue_note_use(queue);
    advance_waiting(queue);
    mem_queue_stir(queue);
    return mem_waiting_head(&queue->waiting) ? take_head(queue) : NULL;
}

void mem_queue_advance(struct mem_queue *queue) {
    const instant due =
        queue->settings.type == MEM_STREAM ? mem_stream_advance(queue) : advance_waiting(queue);
    calm(queue);
    /* Only move the timer earlier. Firing early is harmless, and avoids a reset per message. */
    if (due < (timer_is_set(&queue->head_expiry) ? queue->head_expiry.due : NEVER))
        timer_set(&queue->broker->timers, &queue->head_expiry, due);
}
