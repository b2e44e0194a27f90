/* Spaces, exchange points and foreign exchanges. Any thread. */
#include "exchange/exchange.h"

#include "core/container.h"
#include "core/error.h"
#include "exchange/names.h"

#include <string.h>

bool exchange_declaration(struct command *declaration, const warren_node *node,
                          warren_exchange_kind kind, const char *name, warren_error *error) {
    static const char what[] = "exchange name";
    const char *space = node->settings.space;
    *declaration = (struct command){
        .kind = COMMAND_DECLARE_EXCHANGE,
        .exchange_type = EXCHANGE_TOPIC,
        .durable = true,
        .passive = kind == WARREN_FOREIGN_EXCHANGE,
    };
    if ((name || kind == WARREN_FOREIGN_EXCHANGE) && !name_check(name, what, error))
        return false;
    switch (kind) {
    case WARREN_TOPIC_SPACE:
    case WARREN_FOREIGN_EXCHANGE:
        return name_format(declaration->exchange, what, error, "%s", name ? name : space);
    case WARREN_EVENT_SPACE:
        return name_format(declaration->exchange, what, error, NAME_OF_EVENTS, name ? name : space);
    case WARREN_POINT:
        return name_format(declaration->exchange, what, error, NAME_OF_POINT, space,
                           name ? name : DEFAULT_POINT);
    }
    return error_set(error, WARREN_INVALID, "%d is not a kind of exchange", (int)kind);
}

bool exchange_choose(struct command *declaration, const warren_node *node,
                     const warren_exchange *chosen, warren_exchange_kind kind,
                     warren_error *error) {
    if (!chosen)
        return exchange_declaration(declaration, node, kind, NULL, error);
    *declaration = chosen->declaration;
    return true;
}

bool key_check(const char *key, const char *what, warren_error *error) {
    if (!key)
        return error_set(error, WARREN_INVALID, "the %s is NULL", what);
    return !*key || name_check(key, what, error);
}

bool exchange_binding(struct command *binding, enum command_kind kind,
                      const struct command *declaration, const char *pattern, warren_error *error) {
    if (!key_check(pattern, "pattern", error))
        return false;
    *binding = (struct command){.kind = kind};
    memcpy(binding->exchange, declaration->exchange, NAME_SIZE);
    text_format(binding->key, NAME_SIZE, "%s", pattern);
    return true;
}

static void destroy(struct topology *topology) {
    free(CONTAINER_OF(topology, warren_exchange, topology));
}

warren_exchange *warren_exchange_open(warren_node *node, warren_exchange_kind kind,
                                      const char *name, warren_error *error) {
    struct command declaration;
    if (!handle_given(node, "node", error) ||
        !exchange_declaration(&declaration, node, kind, name, error))
        return NULL;
    warren_exchange *exchange = allocate(sizeof *exchange, error);
    if (!exchange)
        return NULL;
    exchange->declaration = declaration;
    return topology_open(&exchange->topology, node, destroy, error) ? exchange : NULL;
}

void warren_exchange_close(warren_exchange *exchange) {
    if (exchange)
        topology_close(&exchange->topology);
}

const char *warren_exchange_name(const warren_exchange *exchange) {
    return exchange ? exchange->declaration.exchange : NULL;
}

bool warren_exchange_declare(warren_exchange *exchange, warren_error *error) {
    return handle_given(exchange, "exchange", error) &&
           topology_change(&exchange->topology, &exchange->declaration, 1, NULL, error);
}

bool warren_exchange_delete(warren_exchange *exchange, warren_error *error) {
    if (!handle_given(exchange, "exchange", error))
        return false;
    struct command deletion = exchange->declaration;
    deletion.kind = COMMAND_DELETE_EXCHANGE;
    return topology_change(&exchange->topology, &deletion, 1, NULL, error);
}
