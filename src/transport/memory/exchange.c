/* Exchanges, their bindings and routing. The broker's lock guards them. */
#include "transport/memory/exchange.h"

struct mem_binding {
    struct mem_queue *queue;
    struct mem_twig *twig;
    UT_hash_handle hh;
    LIST_ENTRY(mem_binding) of_queue;
    LIST_ENTRY(mem_binding) of_exchange;
};

struct mem_exchange *mem_exchange_find(const struct mem_broker *broker, const char *name) {
    struct mem_exchange *exchange = NULL;
    HASH_FIND_STR(broker->exchanges, name, exchange);
    return exchange;
}

bool mem_exchange_add(struct mem_broker *broker, const char *name, enum exchange_type type,
                      bool durable) {
    struct mem_exchange *exchange = malloc(sizeof *exchange);
    if (!exchange)
        return false;
    *exchange = (struct mem_exchange){.type = type, .durable = durable};
    text_format(exchange->name, sizeof exchange->name, "%s", name);
    HASH_ADD_STR(broker->exchanges, name, exchange);
    if (HASH_WAS_ADDED(exchange))
        return true;
    free(exchange);
    return false;
}

static struct mem_binding *binding_at(const struct mem_twig *twig, const struct mem_queue *queue) {
    struct mem_binding *binding = NULL;
    if (twig)
        HASH_FIND_PTR(twig->bindings, &queue, binding);
    return binding;
}

bool mem_exchange_bind(struct mem_exchange *exchange, struct mem_queue *queue, const char *key) {
    struct mem_twig *twig = mem_trie_grow(&exchange->root, key, exchange->type == EXCHANGE_TOPIC);
    if (!twig || binding_at(twig, queue))
        return twig != NULL;
    struct mem_binding *binding = malloc(sizeof *binding);
    if (binding) {
        *binding = (struct mem_binding){.queue = queue, .twig = twig};
        HASH_ADD_PTR(twig->bindings, queue, binding);
    }
    if (!binding || !HASH_WAS_ADDED(binding)) {
        free(binding);
        mem_trie_prune(twig);
        return false;
    }
    LIST_INSERT_HEAD(&queue->bindings, binding, of_queue);
    LIST_INSERT_HEAD(&exchange->bindings, binding, of_exchange);
    return true;
}

static void binding_free(struct mem_binding *binding) {
    LIST_REMOVE(binding, of_queue);
    LIST_REMOVE(binding, of_exchange);
    HASH_DEL(binding->twig->bindings, binding);
    mem_trie_prune(binding->twig);
    free(binding);
}

static struct mem_twig *twig_of(struct mem_exchange *exchange, const char *key) {
    return mem_trie_find(&exchange->root, key, exchange->type == EXCHANGE_TOPIC);
}

void mem_exchange_unbind(struct mem_exchange *exchange, struct mem_queue *queue, const char *key) {
    struct mem_binding *binding = binding_at(twig_of(exchange, key), queue);
    if (binding)
        binding_free(binding);
}

void mem_unbind_queue(struct mem_queue *queue) {
    for (struct mem_binding *next = LIST_FIRST(&queue->bindings); next;) {
        struct mem_binding *binding = next;
        next = LIST_NEXT(binding, of_queue);
        binding_free(binding);
    }
}

void mem_exchange_delete(struct mem_broker *broker, struct mem_exchange *exchange) {
    for (struct mem_binding *next = LIST_FIRST(&exchange->bindings); next;) {
        struct mem_binding *binding = next;
        next = LIST_NEXT(binding, of_exchange);
        binding_free(binding);
    }
    HASH_DEL(broker->exchanges, exchange);
    free(exchange);
}

struct search {
    uint64_t number;
    struct mem_queue **end;
};

static void add_target(struct search *search, struct mem_queue *queue) {
    if (!queue || queue->last_search == search->number)
        return;
    queue->last_search = search->number;
    queue->next_target = NULL;
    *search->end = queue;
    search->end = &queue->next_target;
}

static void add_targets_at(const struct mem_twig *twig, void *search) {
    for (const struct mem_binding *binding = twig ? twig->bindings : NULL; binding;
         binding = binding->hh.next)
        add_target(search, binding->queue);
}

bool mem_route(struct mem_broker *broker, struct route route, struct mem_queue **targets) {
    struct search search = {++broker->searches, targets};
    *targets = NULL;
    broker->routed = NULL;
    if (!*route.exchange) {
        add_target(&search, mem_queue_find(broker, route.key));
        return true;
    }
    struct mem_exchange *exchange = mem_exchange_find(broker, route.exchange);
    if (!exchange)
        return false;
    const struct mem_binding *binding = NULL;
    switch (exchange->type) {
    case EXCHANGE_TOPIC:
        mem_trie_match(&exchange->root, route.key, add_targets_at, &search);
        break;
    case EXCHANGE_DIRECT:
        add_targets_at(twig_of(exchange, route.key), &search);
        break;
    case EXCHANGE_FANOUT:
        LIST_FOREACH(binding, &exchange->bindings, of_exchange)
            add_target(&search, binding->queue);
        break;
    }
    return true;
}
