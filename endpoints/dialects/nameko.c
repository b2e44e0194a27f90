/* The dialect "nameko": Nameko's RPC in JSON. A request is {"args", "kwargs"} with the routing key
 * SERVICE.METHOD, and a reply is {"result", "error"}. Safe on any thread. */
#include "endpoints/dialects/nameko.h"

#include "endpoints/dialects/kombu.h"

#include <stdio.h>
#include <string.h>
#include <warren/dialect.h>

enum { BAD_REQUEST = 400, INTERNAL = 500 };

#define refuse(error, ...) warren_error_set(error, BAD_REQUEST, NULL, __VA_ARGS__)
#define CALL_ID_STACK "nameko.call_id_stack"
#define NAMEKO_ERROR "nameko.exceptions."

static bool is(const char *text, const char *wanted) {
    return text && strcmp(text, wanted) == 0;
}

static bool join(char name[WARREN_NAME_MAX + 1], const char *first, const char *separator,
                 const char *second, warren_error *error) {
    const int size = snprintf(name, WARREN_NAME_MAX + 1, "%s%s%s", first, separator, second);
    return size <= WARREN_NAME_MAX ||
           refuse(error, "a name in Nameko is longer than %d bytes: %s", WARREN_NAME_MAX, name);
}

static bool locate(warren_service_location *location, void *state, warren_error *error) {
    *stpncpy(location->exchange, NAMEKO_EXCHANGE, WARREN_NAME_MAX) = '\0';
    location->routes_replies = true;
    return join(location->queue, "rpc", "-", location->service, error) &&
           join(location->pattern, location->service, ".", "*", error);
}

/* The stack starts with the first call, as a conversation does, and ends with the caller. */
static void write_call_ids(warren_message *request) {
    json_t *stack = warren_message_header_json(request, CALL_ID_STACK);
    if (!json_is_array(stack)) {
        json_decref(stack);
        stack = json_pack("[o*]", json_string(warren_message_header(request, "conversation")));
    }
    json_array_append_new(
        stack, json_string(warren_message_property(request, WARREN_PROPERTY_CORRELATION_ID)));
    warren_message_set_header_json(request, CALL_ID_STACK, stack);
}

static bool encode_request(warren_translation *call, warren_error *error) {
    warren_message *request = call->message;
    const char *method = warren_message_property(request, WARREN_PROPERTY_TYPE);
    if (!method || strchr(method, '.'))
        return refuse(error, "a call to Nameko must name its method, with no dot");
    if (!join(call->key, call->service, ".", method, error))
        return false;
    if (!warren_message_property(request, WARREN_PROPERTY_REPLY_TO))
        warren_message_set_property(request, WARREN_PROPERTY_REPLY_TO, NAMEKO_NO_REPLY);
    write_call_ids(request);
    call->body = kombu_prepare_call(call, error);
    return call->body != NULL;
}

static bool decode_request(warren_translation *call, warren_error *error) {
    warren_message *request = call->message;
    json_t *body = kombu_read_body(call->message, "Nameko", error);
    json_t *positional = json_object_get(body, "args");
    json_t *named = json_object_get(body, "kwargs");
    if (!json_is_array(positional) || !json_is_object(named))
        return body && warren_error_set(error, BAD_REQUEST, "malformed",
                                        "a Nameko request has the members \"args\" and \"kwargs\"");
    const char *dot = strrchr(call->key, '.');
    warren_message_set_property(request, WARREN_PROPERTY_TYPE, dot ? dot + 1 : call->key);
    if (is(warren_message_property(request, WARREN_PROPERTY_REPLY_TO), NAMEKO_NO_REPLY))
        warren_message_remove_property(request, WARREN_PROPERTY_REPLY_TO);
    json_t *stack = warren_message_header_json(request, CALL_ID_STACK);
    const char *origin = json_string_value(json_array_get(stack, 0));
    if (origin && !warren_message_header(request, "conversation"))
        warren_message_set_header(request, "conversation", origin);
    json_decref(stack);
    call->positional = json_incref(positional);
    call->body = json_incref(named);
    return true;
}

/* The caller raises the class that is registered as `exc_path`, or else a RemoteError. */
static json_t *exception_for(const json_t *failure) {
    const char *path = json_string_value(json_object_get(failure, "name"));
    json_t *message = json_object_get(failure, "message");
    if (is(path, "unknown_operation"))
        path = NAMEKO_ERROR "MethodNotFound";
    else if (is(path, "bad_arguments"))
        path = NAMEKO_ERROR "IncorrectSignature";
    else if (!path || is(path, "malformed"))
        path = NAMEKO_ERROR "MalformedRequest";
    const char *dot = strrchr(path, '.');
    return json_pack("{s:s, s:s, s:[O?], s:O?}", "exc_type", dot ? dot + 1 : path, "exc_path", path,
                     "exc_args", message, "value", message);
}

/* Nameko ignores the member "warren", from which a Warren caller gets the failure unchanged. */
static bool encode_reply(warren_translation *reply, warren_error *error) {
    json_t *value = warren_translation_value(reply, error);
    if (value && reply->is_failure)
        reply->body =
            json_pack("{s:n, s:o, s:o}", "result", "error", exception_for(value), "warren", value);
    else
        reply->body = json_pack("{s:o, s:n}", "result", value, "error");
    return reply->body != NULL;
}

static json_t *failure_for(json_t *exception) {
    if (!json_is_object(exception))
        return json_pack("{s:O}", "message", exception);
    json_t *path = json_object_get(exception, "exc_path");
    const char *name = json_string_value(path);
    const bool is_callers_fault = is(name, NAMEKO_ERROR "MethodNotFound") ||
                                  is(name, NAMEKO_ERROR "IncorrectSignature") ||
                                  is(name, NAMEKO_ERROR "MalformedRequest");
    return json_pack("{s:i, s:O*, s:O*, s:{s:O*, s:O*}}", "code",
                     is_callers_fault ? BAD_REQUEST : INTERNAL, "name",
                     json_object_get(exception, "exc_type"), "message",
                     json_object_get(exception, "value"), "details", "path", path, "args",
                     json_object_get(exception, "exc_args"));
}

static bool decode_reply(warren_translation *reply, warren_error *error) {
    json_t *body = kombu_read_body(reply->message, "Nameko", error);
    json_t *exception = json_object_get(body, "error");
    reply->is_failure = exception && !json_is_null(exception);
    json_t *given = json_object_get(body, reply->is_failure ? "warren" : "result");
    if (!given && !reply->is_failure)
        return body && refuse(error, "a Nameko reply has the member \"result\" or \"error\"");
    reply->body = given ? json_incref(given) : failure_for(exception);
    return reply->body != NULL;
}

const warren_dialect *warren_nameko_dialect(void) {
    static const warren_dialect dialect = {.name = "nameko",
                                           .locate = locate,
                                           .encode_request = encode_request,
                                           .decode_request = decode_request,
                                           .encode_reply = encode_reply,
                                           .decode_reply = decode_reply,
                                           .is_compressed = kombu_is_compressed,
                                           .unique_correlation_ids = true};
    return &dialect;
}

warren_exchange *warren_nameko_events_open(warren_node *node, const char *service,
                                           warren_error *error) {
    /* Before 2.13, and with an option since, Nameko makes it auto-delete. */
    static const warren_exchange_options as_it_is = {.type = "topic", .existing = true};
    char name[WARREN_NAME_MAX + 1] = "";
    if (service && *service && !join(name, service, ".", "events", error))
        return NULL;
    return warren_exchange_define(node, name, &as_it_is, error);
}
