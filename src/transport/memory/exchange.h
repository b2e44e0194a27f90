/* Exchanges and their bindings. The broker's lock guards them. */
#ifndef TRANSPORT_MEMORY_EXCHANGE_H
#define TRANSPORT_MEMORY_EXCHANGE_H

#include "transport/memory/queue.h"
#include "transport/memory/trie.h"

enum mem_exchange_type { MEM_TOPIC, MEM_DIRECT, MEM_FANOUT, MEM_HEADERS };

struct mem_exchange_settings {
    enum mem_exchange_type type;
    bool durable;
    bool auto_delete;
    bool internal;
    json_t *arguments; /* May be NULL. */
};

struct mem_exchange {
    UT_hash_handle hh;
    struct mem_broker *broker;
    struct mem_exchange_settings settings;
    const char *alternate; /* The name in its arguments, or NULL. */
    struct mem_twig root;
    struct mem_binding_list bindings; /* Those whose source it is. */
    struct mem_binding_list incoming; /* Those whose destination it is. */
    uint64_t last_search;
    struct mem_exchange *next_to_search;
    bool is_doomed; /* It is in the broker's list of exchanges to delete. */
    SLIST_ENTRY(mem_exchange) doomed_link;
    char name[NAME_SIZE];
};

/* Exactly one of the two is set. */
struct mem_destination {
    struct mem_queue *queue;
    struct mem_exchange *exchange;
};

struct mem_binding {
    struct mem_exchange *source;
    struct mem_twig *twig;
    json_t *arguments; /* May be NULL. */
    LIST_ENTRY(mem_binding) of_source;
    LIST_ENTRY(mem_binding) of_destination;
    UT_hash_handle hh;
    /* These two are its key in the twig. The text has sorted names, and no final zero. */
    struct mem_destination destination;
    char arguments_text[];
};

#define MEM_ALTERNATE_EXCHANGE "alternate-exchange"

struct mem_exchange *mem_exchange_find(const struct mem_broker *broker, const char *name);

/* These four return false if out of memory. */
bool mem_exchange_add(struct mem_broker *broker, const char *name,
                      const struct mem_exchange_settings *settings);
bool mem_exchange_add_predeclared(struct mem_broker *broker);
bool mem_exchange_bind(struct mem_exchange *source, struct mem_destination destination,
                       const char *key, json_t *arguments);
bool mem_exchange_unbind(struct mem_exchange *source, struct mem_destination destination,
                         const char *key, json_t *arguments);

/* Like an unbind, these also delete each auto-delete exchange that loses its last binding. */
void mem_exchange_delete(struct mem_exchange *exchange);
void mem_unbind_queue(struct mem_queue *queue);

#endif
