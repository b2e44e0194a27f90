/* Creates and deletes exchanges and their bindings. The broker's lock guards them. */
#include "transport/memory/exchange.h"

#include "core/container.h"

struct mem_exchange *mem_exchange_find(const struct mem_broker *broker, const char *name) {
    struct mem_exchange *exchange = NULL;
    HASH_FIND_STR(broker->exchanges, name, exchange);
    return exchange;
}

bool mem_exchange_add(struct mem_broker *broker, const char *name,
                      const struct mem_exchange_settings *settings) {
    struct mem_exchange *exchange = malloc(sizeof *exchange);
    if (!exchange)
        return false;
    *exchange = (struct mem_exchange){
        .broker = broker,
        .settings = *settings,
        .alternate =
            json_string_value(json_object_get(settings->arguments, MEM_ALTERNATE_EXCHANGE)),
    };
    text_format(exchange->name, sizeof exchange->name, "%s", name);
    HASH_ADD_STR(broker->exchanges, name, exchange);
    if (!HASH_WAS_ADDED(exchange)) {
        free(exchange);
        return false;
    }
    json_incref(settings->arguments);
    return true;
}

bool mem_exchange_add_predeclared(struct mem_broker *broker) {
    static const struct {
        const char *name;
        struct mem_exchange_settings settings;
    } predeclared[] = {
        {"amq.topic", {MEM_TOPIC, .durable = true}},
        {"amq.direct", {MEM_DIRECT, .durable = true}},
        {"amq.fanout", {MEM_FANOUT, .durable = true}},
        {"amq.headers", {MEM_HEADERS, .durable = true}},
        {"amq.match", {MEM_HEADERS, .durable = true}},
        {"amq.rabbitmq.trace", {MEM_TOPIC, .durable = true, .internal = true}},
    };
    for (size_t i = 0; i < LENGTH_OF(predeclared); i++)
        if (!mem_exchange_add(broker, predeclared[i].name, &predeclared[i].settings))
            return false;
    return true;
}

/* Returns a binding that is in no list, or NULL if out of memory. */
static struct mem_binding *binding_new(struct mem_destination destination, const json_t *arguments,
                                       size_t *key_size) {
    enum { FORMAT = JSON_COMPACT | JSON_SORT_KEYS };
    const bool has_arguments = json_object_size(arguments) > 0;
    const size_t size = has_arguments ? json_dumpb(arguments, NULL, 0, FORMAT) : 0;
    struct mem_binding *binding = calloc(1, sizeof *binding + size);
    if (!binding)
        return NULL;
    binding->destination = destination;
    *key_size = sizeof destination + size;
    if (!has_arguments ||
        (size && json_dumpb(arguments, binding->arguments_text, size, FORMAT) == size))
        return binding;
    free(binding);
    return NULL;
}

static struct mem_binding *find_equal(const struct mem_twig *twig,
                                      const struct mem_binding *binding, size_t key_size) {
    struct mem_binding *equal = NULL;
    if (twig)
        HASH_FIND(hh, twig->bindings, &binding->destination, key_size, equal);
    return equal;
}

bool mem_exchange_bind(struct mem_exchange *source, struct mem_destination destination,
                       const char *key, json_t *arguments) {
    size_t key_size = 0;
    struct mem_binding *binding = binding_new(destination, arguments, &key_size);
    struct mem_twig *twig =
        binding ? mem_trie_grow(&source->root, key, source->settings.type == MEM_TOPIC) : NULL;
    if (!twig || find_equal(twig, binding, key_size)) {
        free(binding);
        return twig != NULL;
    }
    HASH_ADD(hh, twig->bindings, destination, key_size, binding);
    if (!HASH_WAS_ADDED(binding)) {
        free(binding);
        mem_trie_prune(twig);
        return false;
    }
    binding->source = source;
    binding->twig = twig;
    binding->arguments = json_incref(arguments);
    struct mem_binding_list *incoming =
        destination.queue ? &destination.queue->bindings : &destination.exchange->incoming;
    LIST_INSERT_HEAD(incoming, binding, of_destination);
    LIST_INSERT_HEAD(&source->bindings, binding, of_source);
    return true;
}

static void doom(struct mem_exchange *exchange) {
    if (!exchange->is_doomed)
        SLIST_INSERT_HEAD(&exchange->broker->doomed, exchange, doomed_link);
    exchange->is_doomed = true;
}

static void binding_free(struct mem_binding *binding) {
    struct mem_exchange *source = binding->source;
    LIST_REMOVE(binding, of_destination);
    LIST_REMOVE(binding, of_source);
    HASH_DEL(binding->twig->bindings, binding);
    mem_trie_prune(binding->twig);
    json_decref(binding->arguments);
    free(binding);
    if (source->settings.auto_delete && LIST_EMPTY(&source->bindings))
        doom(source);
}

static void free_incoming(const struct mem_binding_list *incoming) {
    for (struct mem_binding *next = LIST_FIRST(incoming); next;) {
        struct mem_binding *binding = next;
        next = LIST_NEXT(binding, of_destination);
        binding_free(binding);
    }
}

/* Deleting an exchange may doom its sources in turn. A list keeps a long chain off the stack. */
static void delete_doomed(struct mem_broker *broker) {
    while (!SLIST_EMPTY(&broker->doomed)) {
        struct mem_exchange *exchange = SLIST_FIRST(&broker->doomed);
        SLIST_REMOVE_HEAD(&broker->doomed, doomed_link);
        for (struct mem_binding *next = LIST_FIRST(&exchange->bindings); next;) {
            struct mem_binding *binding = next;
            next = LIST_NEXT(binding, of_source);
            binding_free(binding);
        }
        free_incoming(&exchange->incoming);
        HASH_DEL(broker->exchanges, exchange);
        json_decref(exchange->settings.arguments);
        free(exchange);
    }
}

bool mem_exchange_unbind(struct mem_exchange *source, struct mem_destination destination,
                         const char *key, json_t *arguments) {
    struct mem_broker *broker = source->broker;
    size_t key_size = 0;
    struct mem_binding *wanted = binding_new(destination, arguments, &key_size);
    if (!wanted)
        return false;
    struct mem_binding *binding = find_equal(
        mem_trie_find(&source->root, key, source->settings.type == MEM_TOPIC), wanted, key_size);
    free(wanted);
    if (binding)
        binding_free(binding);
    delete_doomed(broker);
    return true;
}

void mem_unbind_queue(struct mem_queue *queue) {
    free_incoming(&queue->bindings);
    delete_doomed(queue->broker);
}

void mem_exchange_delete(struct mem_exchange *exchange) {
    doom(exchange);
    delete_doomed(exchange->broker);
}
