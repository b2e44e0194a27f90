/*
 * Finds the queues that a message goes to. The broker's lock must be held.
 *
 * A search marks each exchange and queue with its number, so it visits an exchange once, whatever
 * cycles the bindings have, and a queue gets one copy.
 */
#include "transport/memory/routing.h"

#include "core/headers.h"
#include "transport/memory/header_match.h"

struct search {
    struct mem_broker *broker;
    struct mem_routed_message routed;
    uint64_t number;
    struct mem_targets targets;
    struct mem_queue **end;
    struct mem_exchange *pending; /* Exchanges to visit, linked through `next_to_search`. */
    bool matched;                 /* A binding of the exchange being visited has matched. */
};

static void add_queue(struct search *search, struct mem_queue *queue) {
    if (!queue || queue->last_search == search->number)
        return;
    queue->last_search = search->number;
    queue->next_target = NULL;
    *search->end = queue;
    search->end = &queue->next_target;
}

static void add_exchange(struct search *search, struct mem_exchange *exchange) {
    if (!exchange || exchange->last_search == search->number)
        return;
    exchange->last_search = search->number;
    exchange->next_to_search = search->pending;
    search->pending = exchange;
}

static void follow(struct search *search, const struct mem_binding *binding) {
    search->matched = true;
    add_queue(search, binding->destination.queue);
    add_exchange(search, binding->destination.exchange);
}

static void follow_all_at(const struct mem_twig *twig, void *search) {
    for (const struct mem_binding *binding = twig ? twig->bindings : NULL; binding;
         binding = binding->hh.next)
        follow(search, binding);
}

static void match_key(struct search *search, struct mem_exchange *exchange, const char *key) {
    if (!exchange)
        add_queue(search, mem_queue_find(search->broker, key));
    else if (exchange->settings.type == MEM_TOPIC)
        mem_trie_match(&exchange->root, key, follow_all_at, search);
    else
        follow_all_at(mem_trie_find(&exchange->root, key, false), search);
}

static void match_listed_keys(struct search *search, struct mem_exchange *exchange,
                              const struct field *list) {
    for (const struct field *key = list ? list->items : NULL; key; key = key->next)
        if (key->kind == FIELD_TEXT && field_text(key))
            match_key(search, exchange, key->text);
}

static void match_keys(struct search *search, struct mem_exchange *exchange) {
    const struct mem_label *label = search->routed.label;
    match_key(search, exchange, label->route.key);
    if (!label->more_keys)
        return;
    match_listed_keys(search, exchange, field_find(label->more_keys->headers, HEADER_CC));
    match_listed_keys(search, exchange, field_find(label->more_keys->headers, HEADER_BCC));
}

static void visit(struct search *search, struct mem_exchange *exchange) {
    const struct mem_binding *binding = NULL;
    search->matched = false;
    switch (exchange->settings.type) {
    case MEM_TOPIC:
    case MEM_DIRECT:
        match_keys(search, exchange);
        break;
    case MEM_FANOUT:
        LIST_FOREACH(binding, &exchange->bindings, of_source)
            follow(search, binding);
        break;
    case MEM_HEADERS:
        search->targets.read_headers = true;
        LIST_FOREACH(binding, &exchange->bindings, of_source) {
            if (mem_headers_match(binding->arguments, search->routed.message->headers))
                follow(search, binding);
        }
        break;
    }
    /* A binding to another exchange counts as a match, even if it leads to no queue. */
    if (search->matched || !exchange->alternate)
        return;
    if (*exchange->alternate)
        add_exchange(search, mem_exchange_find(search->broker, exchange->alternate));
    else
        match_keys(search, NULL);
}

struct mem_targets mem_route(struct mem_broker *broker, struct mem_exchange *exchange,
                             struct mem_routed_message routed) {
    struct search search = {broker, routed, ++broker->searches};
    search.end = &search.targets.first;
    broker->routed = NULL;
    if (!exchange)
        match_keys(&search, NULL);
    for (add_exchange(&search, exchange); search.pending;) {
        struct mem_exchange *next = search.pending;
        search.pending = next->next_to_search;
        visit(&search, next);
    }
    return search.targets;
}
