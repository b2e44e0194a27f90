/* Exchanges, their bindings, and the queues that a route leads to. The broker's lock guards them.
 */
#ifndef TRANSPORT_MEMORY_EXCHANGE_H
#define TRANSPORT_MEMORY_EXCHANGE_H

#include "transport/memory/queue.h"
#include "transport/memory/trie.h"

struct mem_exchange {
    UT_hash_handle hh;
    enum exchange_type type;
    bool durable;
    struct mem_twig root;
    LIST_HEAD(, mem_binding) bindings;
    char name[NAME_SIZE];
};

struct mem_exchange *mem_exchange_find(const struct mem_broker *broker, const char *name);

/* These two return false if out of memory. */
bool mem_exchange_add(struct mem_broker *broker, const char *name, enum exchange_type type,
                      bool durable);
bool mem_exchange_bind(struct mem_exchange *exchange, struct mem_queue *queue, const char *key);

void mem_exchange_delete(struct mem_broker *broker, struct mem_exchange *exchange);
void mem_exchange_unbind(struct mem_exchange *exchange, struct mem_queue *queue, const char *key);
void mem_unbind_queue(struct mem_queue *queue);

/*
 * Finds the queues that a route matches, each once, and links them through `next_target`. The list
 * is valid until the next call. Returns false if the exchange does not exist.
 */
bool mem_route(struct mem_broker *broker, struct route route, struct mem_queue **targets);

#endif
