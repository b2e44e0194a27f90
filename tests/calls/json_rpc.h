/* A dialect that a user might write, JSON-RPC, with a service and a client that use it. */
#ifndef CALLS_JSON_RPC_H
#define CALLS_JSON_RPC_H

#include "core/text.h"
#include "support/shortcuts.h"

#include <string.h>

static warren_error error;
static warren_node *node;
static warren_process *process;
static warren_rpc_client *client;
static char service[NAME_SIZE];

/* ---- The dialect ---- */

static inline bool encode_request(warren_translation *request, warren_error *refusal) {
    json_t *params = warren_message_json(request->message, NULL);
    if (!params)
        return warren_error_set(refusal, 400, NULL, "JSON-RPC carries only JSON");
    request->body = json_pack("{s:s, s:O}", "method",
                              warren_message_property(request->message, WARREN_PROPERTY_TYPE),
                              "params", params);
    return warren_message_remove_property(request->message, WARREN_PROPERTY_TYPE);
}

/* As an extension, {"_": [...]} among the named arguments holds positional ones. */
static inline bool decode_request(warren_translation *request, warren_error *refusal) {
    const char *method = NULL;
    json_t *params = NULL;
    if (json_unpack(warren_message_json(request->message, NULL), "{s:s, s:o}", "method", &method,
                    "params", &params) != 0 ||
        strcmp(method, "pickle") == 0)
        return warren_error_set(refusal, 415, NULL, "this is not JSON-RPC");
    request->positional = json_incref(json_object_get(params, "_"));
    request->deadline_ms = json_integer_value(json_object_get(params, "_deadline"));
    request->not_before_ms = json_integer_value(json_object_get(params, "_at"));
    request->body = json_copy(params);
    json_object_del(request->body, "_");
    return warren_message_set_property(request->message, WARREN_PROPERTY_TYPE, method);
}

static inline bool encode_reply(warren_translation *reply, warren_error *refusal) {
    json_t *value = warren_message_json(reply->message, NULL);
    if (!value)
        return warren_error_set(refusal, 500, "not_json", "the result is not JSON");
    reply->body = json_pack("{s:O}", reply->is_failure ? "error" : "result", value);
    return true;
}

static inline bool decode_reply(warren_translation *reply, warren_error *refusal) {
    json_t *body = warren_message_json(reply->message, refusal);
    json_t *failure = json_object_get(body, "error");
    reply->is_failure = failure != NULL;
    reply->has_more = json_is_true(json_object_get(body, "more"));
    reply->body = json_incref(failure ? failure : json_object_get(body, "result"));
    reply->is_empty = !reply->body;
    return body != NULL;
}

static warren_dialect json_rpc = {
    .name = "json-rpc",
    .encode_request = encode_request,
    .decode_request = decode_request,
    .encode_reply = encode_reply,
    .decode_reply = decode_reply,
};

/* ---- The service ---- */

static struct tally handled;

static inline void subtract(warren_request *request, void *state) {
    tally_add(&handled);
    warren_reply_json(request, json_integer(warren_param_integer(request, "a") -
                                            warren_param_integer(request, "b")));
}

static inline void echo(warren_request *request, void *state) {
    warren_reply(request, warren_message_from_body(warren_request_message(request)));
}

static inline void sell_out(warren_request *request, void *state) {
    warren_reply_failure(request, tally_add(&handled) == 1 ? 503 : 409, "sold_out",
                         json_pack("{s:i}", "left", 0), "none is left");
}

static inline void answer_in_text(warren_request *request, void *state) {
    ck_assert(!warren_reply(request, warren_message_from_text("not JSON")));
}

static inline void just_return(warren_request *request, void *state) {
    tally_add(&handled);
}

static const warren_operation operations[] = {
    {"subtract", "a:integer b?:integer", subtract},
    {"echo", NULL, echo},
    {"fail", NULL, sell_out},
    {"text", NULL, answer_in_text},
    {"event", NULL, just_return},
    {0},
};

static inline void open_client_on(warren_node *chosen) {
    node = chosen;
    process = rig_process(node, "worker");
    text_format(service, sizeof service, "%s.calc", test_space());
    client = warren_rpc_client_open(process, service,
                                    &(warren_rpc_client_options){.dialect = &json_rpc}, &error);
    assert_ok(client, &error);
}

static inline void open_both_on(warren_node *chosen) {
    open_client_on(chosen);
    const warren_rpc_server_options options = {.dialect = &json_rpc, .dispatch.remembered_ids = 9};
    assert_ok(warren_rpc_server_open(process, service, operations, &options, &error), &error);
}

/* Returns the result as text, which lasts until the next call, or NULL. */
static inline const char *call_with(const char *operation, const char *arguments,
                                    const warren_call_options *options) {
    static char text[NAME_SIZE];
    warren_message *result =
        warren_call(client, operation, warren_message_from_text(arguments), options, &error);
    text_format(text, sizeof text, "%s", (const char *)warren_message_data(result));
    warren_message_release(result);
    return result ? text : NULL;
}

static inline const char *call(const char *operation, const char *arguments) {
    return call_with(operation, arguments, NULL);
}

/* Replies as a worker of another framework would. Takes `reply`. */
static inline void publish_reply(const warren_message *request, warren_message *reply) {
    const warren_queue_options existing = {.existing = true};
    const char *reply_to = warren_message_property(request, WARREN_PROPERTY_REPLY_TO);
    const warren_publisher_options options = {
        .queue = warren_queue_open(node, WARREN_FOREIGN_QUEUE, reply_to, &existing, NULL)};
    warren_publisher *publisher = warren_publisher_open(warren_basic(node), NULL, &options, NULL);
    warren_message_set_property(reply, WARREN_PROPERTY_CORRELATION_ID,
                                warren_message_property(request, WARREN_PROPERTY_CORRELATION_ID));
    ck_assert(warren_publish(publisher, NULL, reply, NULL, NULL));
}

#define assert_result(call, expected)                                                              \
    do {                                                                                           \
        const char *result_ = (call);                                                              \
        assert_ok(result_, &error);                                                                \
        ck_assert_str_eq(result_, expected);                                                       \
    } while (0)

#endif
