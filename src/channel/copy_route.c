/* Finds a way to a retry or dead-letter queue that the user's permissions allow. The I/O thread
 * owns it. */
#include "channel/copy_route.h"

#include "channel/dead_piece.h"

#include <stdlib.h>
#include <string.h>

/* Returns false if out of memory. */
static bool use_own_exchange(struct copy_route *route, struct send_queue *send_queue) {
    enum { COUNT = 3 };
    if (!route->via_exchange)
        route->via_exchange = malloc(COUNT * sizeof(struct command));
    struct command *commands = route->via_exchange;
    if (!commands)
        return false;
    commands[0] = route->declaration;
    commands[1] = (struct command){
        .kind = COMMAND_DECLARE_EXCHANGE, .exchange_type = EXCHANGE_FANOUT, .durable = true};
    memcpy(commands[1].exchange, commands[0].queue, NAME_SIZE);
    commands[2] = commands[1];
    commands[2].kind = COMMAND_BIND;
    memcpy(commands[2].queue, commands[0].queue, NAME_SIZE);
    send_queue->declaration = commands;
    send_queue->more_declarations = COUNT - 1;
    return true;
}

void copy_route_try_next(struct copy_route *route, struct send_queue *send_queue,
                         const struct send *denied) {
    const bool has_queue = route->declaration.queue[0];
    const bool was_published = denied->was_published;
    send_queue->declared_for = 0;
    if (has_queue && route->way == WAY_DECLARING && !was_published) {
        route->way = WAY_EXISTING;
        route->declaration.passive = true;
    } else if (has_queue && route->way < WAY_OWN_EXCHANGE && was_published &&
               is_dead_letter(denied->message) && use_own_exchange(route, send_queue)) {
        route->way = WAY_OWN_EXCHANGE;
    } else {
        route->way = WAY_NONE;
    }
}

void copy_route_start_again(struct copy_route *route, struct send_queue *send_queue) {
    route->way = WAY_DECLARING;
    route->declaration.passive = false;
    send_queue->more_declarations = 0;
    if (send_queue->declaration)
        send_queue->declaration = &route->declaration;
}

void copy_route_destroy(struct copy_route *route) {
    json_decref(route->declaration.arguments);
    free(route->via_exchange);
}
