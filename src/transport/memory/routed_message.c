/* Reference-counts routed messages and caches their labels. One thread at a time uses a cache. */
#include "transport/memory/routed_message.h"

#include "core/hash.h"

struct mem_label *mem_label_new(struct route route, warren_message *more_keys) {
    const size_t exchange_size = strlen(route.exchange) + 1;
    const size_t key_size = strlen(route.key) + 1;
    struct mem_label *label = malloc(sizeof *label + exchange_size + key_size);
    if (!label)
        return NULL;
    refcount_init(&label->refs, 1);
    label->more_keys = more_keys;
    if (more_keys)
        refcount_add(&more_keys->refs);
    label->route.exchange = memcpy(label->text, route.exchange, exchange_size);
    label->route.key = memcpy(label->text + exchange_size, route.key, key_size);
    return label;
}

static void label_release(struct mem_label *label) {
    if (!label || !refcount_drop(&label->refs))
        return;
    warren_message_release(label->more_keys);
    free(label);
}

static bool label_reads(const struct mem_label *label, struct route route) {
    return label && strcmp(label->route.key, route.key) == 0 &&
           strcmp(label->route.exchange, route.exchange) == 0;
}

struct mem_label *mem_labels_get(struct mem_labels *labels, struct route route) {
    if (label_reads(labels->last, route))
        return labels->last;
    unsigned hash = 0;
    HASH_VALUE(route.key, strlen(route.key), hash);
    struct mem_label **slot = &labels->recent[hash % MEM_RECENT_LABELS];
    if (!label_reads(*slot, route)) {
        label_release(*slot);
        *slot = mem_label_new(route, NULL);
    }
    labels->last = *slot;
    return *slot;
}

void mem_labels_free(struct mem_labels *labels) {
    for (size_t i = 0; i < MEM_RECENT_LABELS; i++)
        label_release(labels->recent[i]);
}

struct mem_routed_message mem_routed_message_ref(struct mem_routed_message routed) {
    refcount_add(&routed.message->refs);
    refcount_add(&routed.label->refs);
    return routed;
}

void mem_routed_message_release(struct mem_routed_message routed) {
    warren_message_release(routed.message);
    label_release(routed.label);
}

warren_message *mem_message_with_header(warren_message *message, const char *name, int64_t value) {
    warren_message *clone = message_clone(message);
    warren_message_set_header_integer(clone, name, value);
    message_seal(clone);
    if (message_is_sound(clone))
        return clone;
    warren_message_release(clone);
    return NULL;
}
