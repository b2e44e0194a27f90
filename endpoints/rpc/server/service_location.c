/* Where a service is at the broker, for its servers and its clients. Any thread. */
#include "endpoints/rpc/server/service_location.h"

#include "core/error.h"
#include "exchange/queue.h"

/* The other framework's programs may have declared it first, with settings of their own. */
static struct command as_it_is_or_durable(enum command_kind kind) {
    return (struct command){
        .kind = kind, .durable = true, .passive = true, .creates_if_missing = true};
}

static bool describe_exchange(struct service_location *location,
                              const warren_service_location *found, warren_error *error) {
    struct command *exchange = &location->exchange;
    *exchange = as_it_is_or_durable(COMMAND_DECLARE_EXCHANGE);
    location->routes_replies = found->routes_replies;
    if (!name_check(found->exchange, "exchange name", error) ||
        !name_check(found->exchange_type, "exchange's type", error))
        return false;
    text_format(exchange->exchange, NAME_SIZE, "%s", found->exchange);
    return exchange_set_type(exchange, found->exchange_type, error) &&
           exchange_binding(&location->binding, COMMAND_BIND, exchange, found->pattern, error);
}

static bool locate_in_dialect(struct service_location *location, const struct dialect *dialect,
                              const char *name, const warren_queue *queue, warren_error *error) {
    warren_service_location found;
    if (!dialect_locate(dialect, name || !queue ? name : queue->name, &found, error) ||
        !name_check(found.service, "service name", error) ||
        !name_check(found.queue, "queue name", error))
        return false;
    text_format(location->name, NAME_SIZE, "%s", found.service);
    location->queue = as_it_is_or_durable(COMMAND_DECLARE_QUEUE);
    text_format(location->queue.queue, NAME_SIZE, "%s", found.queue);
    location->one_way_creates_queue = found.one_way_creates_queue && !queue;
    if (queue)
        location->queue = queue->declaration;
    return !found.exchange[0] || describe_exchange(location, &found, error);
}

bool service_locate(struct service_location *location, const warren_node *node,
                    const struct dialect *dialect, const char *name, const warren_queue *queue,
                    warren_error *error) {
    *location = (struct service_location){.is_in_space = queue ? queue->kind != WARREN_FOREIGN_QUEUE
                                                               : !dialect_is_set(dialect)};
    if (dialect_is_set(dialect))
        return locate_in_dialect(location, dialect, name, queue, error);
    name = queue_choose(&location->queue, node, WARREN_SERVICE_QUEUE, name, queue, error);
    return name && text_format(location->name, NAME_SIZE, "%s", name);
}
