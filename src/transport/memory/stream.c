/* A stream queue's log. The broker's lock guards it. */
#include "transport/memory/stream.h"

#include "transport/memory/session.h"

bool mem_stream_append(struct mem_queue *queue, struct mem_routed_message routed) {
    const uint64_t offset = queue->next_position;
    routed.message = mem_message_with_header(routed.message, "x-stream-offset", (int64_t)offset);
    struct mem_entry *entry = routed.message ? mem_entry_new(queue, routed) : NULL;
    warren_message_release(routed.message);
    if (!entry)
        return false;
    if (!mem_numbered_list_add(&queue->log, offset, entry)) {
        mem_entry_free(entry);
        return false;
    }
    entry->stored_ms = clock_epoch_ms();
    entry->expires = clock_add_ms(queue->broker->now, queue->settings.max_age_ms);
    queue->next_position++;
    queue->length++;
    queue->bytes += (int64_t)entry->routed.message->size;
    mem_queue_stir(queue);
    return true;
}

static uint64_t first_stored_since(const struct mem_queue *queue, int64_t seconds) {
    uint64_t low = queue->next_position - (uint64_t)queue->length;
    uint64_t high = queue->next_position;
    while (low < high) {
        const uint64_t middle = low + (high - low) / 2;
        if (mem_numbered_list_seek(&queue->log, middle)->entry->stored_ms / MS_PER_SECOND < seconds)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint64_t mem_stream_locate(const struct mem_queue *queue, struct stream_start start) {
    const uint64_t end = queue->next_position;
    switch (start.kind) {
    case START_FIRST:
        return 0;
    case START_LAST:
        return end ? end - 1 : 0;
    case START_OFFSET: /* If it is past the end, the consumer waits for it. */
        return (uint64_t)start.value;
    case START_TIME:
        return first_stored_since(queue, start.value);
    case START_NEXT:
    case START_NOT_A_STREAM:
        break;
    }
    return end;
}

/* Each delivery gets an entry of its own, since the log may drop the message before its ack. */
static void feed(struct mem_queue *queue, struct mem_session *reader) {
    while (reader->is_taker) {
        const struct mem_numbered_item *line = mem_numbered_list_seek(&queue->log, reader->offset);
        if (!line)
            return;
        struct mem_entry *entry = mem_entry_new(queue, line->entry->routed);
        if (!entry) {
            mem_peer_starve(reader->peer);
            return;
        }
        reader->offset = line->number + 1;
        mem_session_deliver(reader, entry);
    }
}

static void drop(struct mem_queue *queue, struct mem_numbered_item *line) {
    struct mem_entry *entry = mem_numbered_list_take(&queue->log, line);
    queue->length--;
    queue->bytes -= (int64_t)entry->routed.message->size;
    mem_entry_free(entry);
}

instant mem_stream_advance(struct mem_queue *queue) {
    struct mem_session *reader = NULL;
    TAILQ_FOREACH(reader, &queue->consumers, consumer_link)
        feed(queue, reader);
    /* RabbitMQ drops whole segments and never the newest, so the last message always stays. */
    while (queue->length > 1) {
        struct mem_numbered_item *oldest = mem_numbered_list_seek(&queue->log, 0);
        if (queue->bytes <= queue->settings.max_bytes &&
            oldest->entry->expires > queue->broker->now)
            return oldest->entry->expires;
        drop(queue, oldest);
    }
    return NEVER;
}

void mem_stream_clear(struct mem_queue *queue) {
    while (queue->log.kept)
        drop(queue, mem_numbered_list_seek(&queue->log, 0));
    mem_numbered_list_free(&queue->log);
}
