/* The copy that replays a dead letter, and its route. The caller's thread owns it. */
#include "endpoints/receive/replay.h"

#include "channel/reply_address.h"
#include "core/error.h"
#include "core/headers.h"
#include "endpoints/dialects/nameko.h"
#include "endpoints/dialects/warren.h"
#include "endpoints/receive/message_copy.h"
#include "endpoints/receive/temporary_exchange.h"
#include "exchange/names.h"
#include "exchange/sync_command.h"

enum { MOST_KNOWN_NAMES = 4096 };

/* ---- Requests ---- */

/* No one sign is enough: a service may use a foreign queue, and a plain message may have a type and
 * a reply address. Another application's message keeps its properties. */
static bool is_request(const struct replay *replay, const warren_dead_letter *letter,
                       bool by_broker) {
    const warren_message *message = letter->message;
    char service_prefix[NAME_SIZE];
    text_format(service_prefix, NAME_SIZE, NAME_OF_SERVICE_QUEUE, replay->node->settings.space, "");
    /* A call in a dialect may have no type. */
    if (field_find(message->headers, HEADER_REPLY_BY))
        return dialect_operation(message) || dialect_reply_to(message);
    return dialect_operation(message) &&
           (text_starts_with(letter->queue, service_prefix) ||
            (!by_broker && reply_address_is_direct(dialect_reply_to(message))));
}

/* A Python worker may share the queue. It finds the method in the routing key, and it stops at a
 * request with no reply address. */
static bool is_for_nameko(const warren_dead_letter *letter) {
    return strcmp(letter->exchange, NAMEKO_EXCHANGE) == 0;
}

/* The caller already has its failure, its address may be stale, and a worker would skip the request
 * because of its deadline. So remove both: the handler runs, and its reply is discarded. A signed
 * request cannot be changed like that. */
static bool remove_reply_address(warren_message *copy, const warren_dead_letter *letter,
                                 warren_error *error) {
    int64_t reply_by = INT64_MAX;
    warren_message_header_integer(copy, HEADER_REPLY_BY, &reply_by);
    if (field_find(copy->headers, HEADER_SIGNATURE))
        return reply_by > clock_epoch_ms() ||
               error_set(error, WARREN_CONFLICT,
                         "a signed request is past its deadline, so no worker would run it");
    warren_message_remove_header(copy, HEADER_REPLY_BY);
    dialect_encode_reply_to(copy, is_for_nameko(letter) ? NAMEKO_NO_REPLY : NULL);
    return true;
}

/* ---- Keeping the routing key ---- */

static json_t *made(json_t **object) {
    return *object ? *object : (*object = json_object());
}

/* Returns false if the broker does not tell, as for another connection's exclusive queue. */
static bool look_up(struct replay *replay, const char *queue, bool *exists, warren_error *error) {
    const json_t *known = json_object_get(replay->queues, queue);
    *exists = json_is_true(known);
    if (json_is_string(known))
        return error_set(error, WARREN_CONFLICT, "%s", json_string_value(known));
    if (known)
        return true;
    const struct command question = command_count_queue(queue);
    warren_error refusal = {0};
    *exists = sync_command_run(replay->node, &question, 1, NULL, &refusal);
    const bool is_told = *exists || refusal.kind == WARREN_NOT_FOUND;
    if (json_object_size(replay->queues) >= MOST_KNOWN_NAMES)
        json_object_clear(replay->queues);
    json_object_set_new_nocheck(made(&replay->queues), queue,
                                is_told ? json_boolean(*exists)
                                        : json_string_nocheck(refusal.message));
    return is_told || error_copy(error, &refusal);
}

/* The default exchange would deliver to a queue of that name too. */
static bool may_name_queue(struct replay *replay, const char *key) {
    bool exists = false;
    return *key && (reply_address_is_direct(key) || !look_up(replay, key, &exists, NULL) || exists);
}

/* Returns NULL on failure. An empty name stands for a failure that is already reported. */
static const char *exchange_for(struct replay *replay, const char *queue, warren_error *error) {
    const char *known = json_string_value(json_object_get(replay->exchanges, queue));
    char name[NAME_SIZE] = "";
    if (!known) {
        if (!temporary_exchange_declare(name, replay->node, queue, error))
            error_prefix(error, "its routing key needs an exchange that leads only to \"%s\"",
                         queue);
        json_object_set_new_nocheck(made(&replay->exchanges), queue, json_string_nocheck(name));
        known = json_string_value(json_object_get(replay->exchanges, queue));
        if (!*name)
            return NULL;
    }
    if (known && *known)
        return known;
    temporary_exchange_delete(name, replay->node);
    error_set(error, WARREN_CONFLICT, "there is no exchange that leads only to \"%s\"", queue);
    return NULL;
}

/* Another application's consumer goes by the routing key, and so does the queue's dead-letter
 * exchange if the message fails again. So the key stays, and a BCC header names the queue. The
 * broker removes that header. */
static bool keep_key(struct replay *replay, warren_message *copy, const warren_dead_letter *letter,
                     struct route *route, warren_error *error) {
    /* A return does not name a BCC, so it could be taken for that of an equal letter. */
    bool exists = false;
    if (!look_up(replay, letter->queue, &exists, error))
        return false;
    if (!exists)
        return error_set(error, WARREN_NOT_FOUND, "there is no queue \"%s\" to go back to",
                         letter->queue);
    if (!may_name_queue(replay, letter->topic)) {
        route->key = letter->topic;
        message_set_list(copy, HEADER_BCC, (const char *[]){letter->queue, NULL});
        return true;
    }
    /* A signature covers the exchange, which a listener restores only from the default one. */
    if (field_find(copy->headers, HEADER_SIGNATURE))
        return true;
    *route = (struct route){exchange_for(replay, letter->queue, error), letter->topic};
    return route->exchange != NULL;
}

/* ---- The copy ---- */

static bool has_target(const warren_dead_letter *letter, warren_error *error) {
    return (*letter->queue && strlen(letter->queue) <= WARREN_NAME_MAX) ||
           error_set(error, WARREN_NOT_FOUND,
                     "the letter names no queue to go back to, in an " HEADER_DEATH
                     " or a " HEADER_DEAD_QUEUE " header");
}

warren_message *replay_copy(struct replay *replay, const warren_dead_letter *letter, bool by_broker,
                            struct route *route, warren_error *error) {
    warren_message *copy =
        copy_for_queue(letter->message, (struct route){letter->exchange, letter->topic});
    warren_message_set_header_integer(copy, HEADER_ATTEMPTS, 0);
    *route = (struct route){"", letter->queue};
    const bool needs_key =
        (by_broker || is_for_nameko(letter)) && strcmp(letter->topic, letter->queue) != 0;
    if (has_target(letter, error) &&
        (!is_request(replay, letter, by_broker) || remove_reply_address(copy, letter, error)) &&
        (!needs_key || keep_key(replay, copy, letter, route, error)) &&
        (message_is_sound(copy) || error_no_memory(error))) {
        message_seal(copy);
        return copy;
    }
    warren_message_release(copy);
    return NULL;
}

void replay_finish(struct replay *replay) {
    const char *queue = NULL;
    json_t *exchange = NULL;
    json_object_foreach(replay->exchanges, queue, exchange)
        temporary_exchange_delete(json_string_value(exchange), replay->node);
    json_decref(replay->exchanges);
    json_decref(replay->queues);
}
