/* Exchange points, routes, and the stream queues that retain them. Any thread but the I/O thread.
 */
#include "exchange/route.h"

#include "core/container.h"
#include "core/error.h"
#include "exchange/binding.h"
#include "exchange/names.h"
#include "exchange/queue.h"
#include "exchange/sync_command.h"

#include <string.h>

enum {
    DEFAULT_MAX_BYTES = 1 << 30,
    /* RabbitMQ names a folder after the virtual host, the queue and the time, in 255 bytes. */
    STREAM_NAME_MAX = 200,
};

static const warren_retention no_limits;

bool point_choose(struct command *declaration, const warren_node *node, const char *name,
                  const warren_exchange *handle, warren_error *error) {
    if (name && handle)
        return error_set(error, WARREN_INVALID, "give a point's name or its handle, not both");
    return name ? exchange_declaration(declaration, node, WARREN_POINT, name, error)
                : exchange_choose(declaration, node, handle, WARREN_POINT, error);
}

const char *point_name(const warren_node *node, const char *exchange) {
    char prefix[NAME_SIZE];
    text_format(prefix, sizeof prefix, NAME_OF_POINT, node->settings.space, "");
    return text_starts_with(exchange, prefix) ? exchange + strlen(prefix) : exchange;
}

bool route_has_wildcard(const char *route) {
    for (const char *at = route; (at = strpbrk(at, "*#")); at++)
        if ((at == route || at[-1] == '.') && (at[1] == '.' || !at[1]))
            return true;
    return false;
}

static bool name_queue(char name[NAME_SIZE], const warren_node *node, const struct command *point,
                       const char *route, warren_error *error) {
    if (!name_check(route, "route", error))
        return false;
    /* Otherwise two routes could get the same queue name. */
    if (strchr(point_name(node, point->exchange), ':'))
        return error_set(error, WARREN_INVALID, "a point with a colon in its name retains nothing");
    text_format(name, NAME_SIZE, NAME_OF_STREAM, point->exchange, route);
    return strlen(name) <= STREAM_NAME_MAX ||
           error_set(
               error, WARREN_TOO_LARGE,
               "the space, point and route make a stream's name of %zu bytes; the limit is %d",
               strlen(point->exchange) + 1 + strlen(route), STREAM_NAME_MAX);
}

warren_queue *route_open_queue(warren_node *node, const struct command *point, const char *route,
                               const warren_retention *retention, warren_error *error) {
    retention = retention ? retention : &no_limits;
    const warren_queue_options options = {
        .retained = true,
        .max_bytes = retention->max_bytes ? retention->max_bytes : DEFAULT_MAX_BYTES,
        .max_age_seconds = retention->max_age_seconds,
    };
    char name[NAME_SIZE];
    if (!options_known(retention, error) || !name_queue(name, node, point, route, error))
        return NULL;
    return warren_queue_open(node, WARREN_FOREIGN_QUEUE, name, &options, error);
}

/* Tries a passive declaration first, because the broker logs an error for a declaration with
 * different limits. */
static bool ensure_queue(warren_node *node, const warren_queue *queue, bool must_match,
                         warren_error *error) {
    warren_error failure = {.kind = WARREN_NOT_FOUND};
    if (!must_match && sync_command_run(node, &queue->declaration, 1, NULL, &failure))
        return true;
    struct command creation = queue->declaration;
    creation.passive = false;
    if (failure.kind == WARREN_NOT_FOUND && sync_command_run(node, &creation, 1, NULL, &failure))
        return true;
    /* Someone else has just created it. */
    return (!must_match && failure.kind == WARREN_CONFLICT) || error_copy(error, &failure);
}

bool route_retain(warren_node *node, const struct command *point, const char *route,
                  const warren_retention *retention, warren_error *error) {
    warren_queue *queue = route_open_queue(node, point, route, retention, error);
    if (!queue)
        return false;
    const bool has_limits = retention && (retention->max_bytes || retention->max_age_seconds);
    struct command binding[2] = {*point};
    bool is_retained = binding_command(&binding[1], COMMAND_BIND, node, point, route, NULL, error);
    memcpy(binding[1].queue, queue->declaration.queue, NAME_SIZE);
    is_retained = is_retained && ensure_queue(node, queue, has_limits, error) &&
                  sync_command_run(node, binding, LENGTH_OF(binding), NULL, error);
    warren_queue_close(queue);
    return is_retained;
}

bool route_check_retained(warren_node *node, const struct command *point, const char *route,
                          warren_error *error) {
    char name[NAME_SIZE];
    warren_queue_stats stats;
    warren_error failure;
    if (name_queue(name, node, point, route, &failure) && queue_count(node, name, &stats, &failure))
        return true;
    if (failure.kind != WARREN_NOT_FOUND)
        return error_copy(error, &failure);
    return error_set(error, WARREN_NOT_FOUND, "\"%s\" is not retained at the point \"%s\"%s", route,
                     point_name(node, point->exchange),
                     route_has_wildcard(route)
                         ? ": name one route, or retain this expression before its packets are sent"
                         : "");
}

bool warren_stream_retain(warren_node *node, const char *point, const char *route,
                          const warren_retention *retention, warren_error *error) {
    struct command declaration;
    return handle_given(node, "node", error) &&
           point_choose(&declaration, node, point, NULL, error) &&
           route_retain(node, &declaration, route, retention, error);
}

bool warren_stream_delete(warren_node *node, const char *point, const char *route,
                          warren_error *error) {
    struct command declaration;
    struct command deletion = {.kind = COMMAND_DELETE_QUEUE};
    return handle_given(node, "node", error) &&
           point_choose(&declaration, node, point, NULL, error) &&
           route_check_retained(node, &declaration, route, error) &&
           name_queue(deletion.queue, node, &declaration, route, error) &&
           sync_command_run(node, &deletion, 1, NULL, error);
}
