/* The dialect "nest": NestJS's RabbitMQ transport. A request is {"pattern", "data", "id"}, and an
 * event has no id. A reply is {"response" or "err", "isDisposed"}. Safe on any thread. */
#include <string.h>
#include <warren/dialect.h>

enum { BAD_REQUEST = 400, INTERNAL = 500 };

#define refuse(error, ...) warren_error_set(error, BAD_REQUEST, NULL, __VA_ARGS__)

/* Callers compare with this text, so it is Nest's own. */
static const char no_handler[] =
    "There is no matching message handler defined in the remote service.";

static bool encode_request(warren_translation *call, warren_error *error) {
    warren_message *request = call->message;
    const char *pattern = warren_message_property(request, WARREN_PROPERTY_TYPE);
    const char *id = warren_message_property(request, WARREN_PROPERTY_REPLY_TO)
                         ? warren_message_property(request, WARREN_PROPERTY_CORRELATION_ID)
                         : NULL;
    if (!pattern)
        return refuse(error, "a call to Nest must name its pattern");
    /* Nest reads a pattern's text as JSON where it can. Its handlers expect some data. */
    json_t *data =
        warren_message_size(request) ? warren_translation_value(call, error) : json_object();
    call->body = json_pack("{s:s, s:o, s:s*}", "pattern", pattern, "data", data, "id", id);
    return call->body != NULL;
}

/* An object's operation is its compact JSON with sorted keys, however the caller wrote it. */
static bool set_operation(warren_message *request, const json_t *pattern, warren_error *error) {
    json_t *parsed = json_loads(json_string_value(pattern), 0, NULL);
    if (json_is_object(parsed))
        pattern = parsed;
    char printed[WARREN_NAME_MAX];
    const char *name = json_is_string(pattern) ? json_string_value(pattern) : printed;
    const size_t size = json_is_string(pattern)
                            ? json_string_length(pattern)
                            : json_dumpb(pattern, printed, sizeof printed,
                                         JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
    const bool is_name = size <= WARREN_NAME_MAX && !memchr(name, '\0', size);
    if (is_name)
        warren_message_set_property_bytes(request, WARREN_PROPERTY_TYPE, name, size);
    json_decref(parsed);
    return is_name ||
           refuse(error, "the pattern has a zero byte or more than %d bytes", WARREN_NAME_MAX);
}

static bool decode_request(warren_translation *call, warren_error *error) {
    json_t *packet = warren_message_json(call->message, error);
    json_t *pattern = json_object_get(packet, "pattern");
    json_t *data = json_object_get(packet, "data");
    if (!pattern)
        return packet && refuse(error, "a Nest request has the member \"pattern\"");
    if (!json_object_get(packet, "id"))
        warren_message_remove_property(call->message, WARREN_PROPERTY_REPLY_TO);
    call->body = data ? json_incref(data) : json_null();
    return set_operation(call->message, pattern, error);
}

/* Like an RpcException's error. The details' members join it, for callers that expect their own. */
static json_t *error_for(json_t *failure) {
    const char *name = json_string_value(json_object_get(failure, "name"));
    if (name && strcmp(name, "unknown_operation") == 0)
        return json_string(no_handler);
    json_t *error = json_pack("{s:s}", "status", "error");
    json_object_update(error, failure);
    json_object_update(error, json_object_get(failure, "details"));
    return error;
}

/* A Warren caller gets the failure unchanged from "status", which Nest allows but does not read.
 * Nest 12 takes a reply with any other extra member for a result. */
static bool encode_reply(warren_translation *reply, warren_error *error) {
    json_t *value = warren_translation_value(reply, error);
    if (value && reply->is_failure)
        reply->body = json_pack("{s:o, s:b, s:o}", "err", error_for(value), "isDisposed", true,
                                "status", value);
    else
        reply->body = json_pack("{s:o, s:b}", "response", value, "isDisposed", true);
    return reply->body != NULL;
}

/* Nest gives an error no form, so this looks in the usual members. */
static json_t *first_of(const json_t *error, json_type type, const char *const names[3]) {
    for (size_t i = 0; i < 3; i++) {
        json_t *member = json_object_get(error, names[i]);
        if (member && json_typeof(member) == type)
            return member;
    }
    return NULL;
}

static json_t *failure_for(json_t *error) {
    json_t *code = first_of(error, JSON_INTEGER, (const char *[]){"statusCode", "status", "code"});
    json_t *name = first_of(error, JSON_STRING, (const char *[]){"name", "code", "error"});
    json_t *message = json_is_string(error) ? error : json_object_get(error, "message");
    warren_message *printed = warren_message_from_json(json_incref(message ? message : error));
    const char *text =
        json_is_string(message) ? json_string_value(message) : warren_message_data(printed);
    const json_int_t usual_code = strcmp(text, no_handler) == 0 ? BAD_REQUEST : INTERNAL;
    json_t *failure = json_pack(
        "{s:I, s:o, s:s, s:O}", "code", code ? json_integer_value(code) : usual_code, "name",
        name ? json_incref(name) : json_string("RpcException"), "message", text, "details", error);
    warren_message_release(printed);
    return failure;
}

static bool decode_reply(warren_translation *reply, warren_error *error) {
    json_t *packet = warren_message_json(reply->message, error);
    json_t *response = json_object_get(packet, "response");
    json_t *failure = json_object_get(packet, "err");
    json_t *is_disposed = json_object_get(packet, "isDisposed");
    json_t *own = json_object_get(packet, "status");
    /* As in Nest, a body with none of these members is the result. But {} is a value that was
     * undefined, and the end follows. */
    const bool is_undefined = json_is_object(packet) && !json_object_size(packet);
    const bool is_packet = response || failure || is_disposed || is_undefined;
    reply->is_failure = failure && !json_is_null(failure) && !json_is_false(failure);
    reply->has_more = is_packet && !json_is_true(is_disposed);
    reply->is_empty = is_packet && !response;
    if (reply->is_failure)
        reply->body = json_is_object(own) ? json_incref(own) : failure_for(failure);
    else
        reply->body = json_incref(response);
    return packet && (reply->body || !reply->is_failure);
}

const warren_dialect *warren_nest_dialect(void) {
    static const warren_dialect dialect = {.name = "nest",
                                           .encode_request = encode_request,
                                           .decode_request = decode_request,
                                           .encode_reply = encode_reply,
                                           .decode_reply = decode_reply,
                                           .unique_correlation_ids = true};
    return &dialect;
}
