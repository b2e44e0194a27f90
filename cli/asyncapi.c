/* Writes a service's contract as an AsyncAPI 3 document. Main thread.
 *
 * It has two channels: the service's queue, and the caller's own queue for replies. */
#include "asyncapi.h"

#include "contract.h"

#include <openssl/sha.h>
#include <string.h>

#define ID_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"
#define DEFINITIONS "#/definitions/"
#define SCHEMAS "#/components/schemas/"
#define REQUESTS "requests"
#define REPLIES "replies"
#define FAILURE "failure"
#define BINDING_VERSION "0.3.0"

enum { ID_SIZE = WARREN_NAME_MAX + sizeof "-18446744073709551615.request.binary" };

struct document {
    const json_t *worker;
    json_t *requests; /* The messages of each channel, by id. */
    json_t *replies;
    json_t *operations;
    bool is_own_wire; /* Otherwise a dialect puts the operation and the payloads elsewhere. */
};

/* ---- Schemas ---- */

/* The report's depth is limited, and so is this recursion. */
static void move_references(json_t *value) {
    const char *target = json_string_value(json_object_get(value, "$ref"));
    if (target && strncmp(target, DEFINITIONS, strlen(DEFINITIONS)) == 0)
        json_object_set_new(value, "$ref",
                            json_sprintf(SCHEMAS "%s", target + strlen(DEFINITIONS)));
    for (size_t i = 0; i < json_array_size(value); i++)
        move_references(json_array_get(value, i));
    for (void *each = json_object_iter(value); each; each = json_object_iter_next(value, each))
        move_references(json_object_iter_value(each));
}

static json_t *param_schema(const json_t *param) {
    static const char *const types[] = {"string",  "number", "integer",
                                        "boolean", "object", "array"};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (strcmp(contract_text(param, "type"), types[i]) == 0)
            return contract_flag(param, "optional")
                       ? json_pack("{s:[s, s]}", "type", types[i], "null")
                       : json_pack("{s:s}", "type", types[i]);
    return json_object();
}

static json_t *params_schema(const json_t *operation) {
    const json_t *params = json_object_get(operation, "params");
    json_t *properties = json_object();
    json_t *required = json_array();
    for (size_t i = 0; i < json_array_size(params); i++) {
        const json_t *param = json_array_get(params, i);
        const char *name = contract_text(param, "name");
        if (!contract_flag(param, "optional") && !json_object_get(properties, name))
            json_array_append_new(required, json_string(name));
        json_object_set_new(properties, name, param_schema(param));
    }
    return json_pack("{s:s, s:o, s:o, s:b}", "type", "object", "properties", properties, "required",
                     required, "additionalProperties", contract_flag(operation, "ignores_unknown"));
}

/* `part` is "input" or "output". A payload of which nothing is known has the empty schema. */
static json_t *payload_of(const json_t *worker, const json_t *operation, const char *part) {
    if (contract_schema(worker, operation, part))
        return json_pack("{s:s+}", "$ref", SCHEMAS, contract_text(operation, part));
    return strcmp(part, "input") == 0 && json_is_array(json_object_get(operation, "params"))
               ? params_schema(operation)
               : json_object();
}

/* ---- Messages ---- */

/* Takes `payload`. `type` is the message's AMQP property of that name, or NULL. */
static json_t *message_with(const struct document *document, json_t *payload, const char *type) {
    json_t *message = json_pack("{s:o}", "payload", payload);
    if (document->is_own_wire)
        json_object_set_new(message, "correlationId",
                            json_pack("{s:s}", "location", "$message.header#/correlation_id"));
    if (document->is_own_wire && type)
        json_object_set_new(message, "bindings",
                            json_pack("{s:{s:s, s:s}}", "amqp", "messageType", type,
                                      "bindingVersion", BINDING_VERSION));
    return message;
}

static json_t *failure_message(const struct document *document) {
    return message_with(document,
                        json_pack("{s:s, s:{s:{s:s}, s:{s:s}, s:{s:s}, s:{}}, s:[s, s, s]}", "type",
                                  "object", "properties", "code", "type", "integer", "name", "type",
                                  "string", "message", "type", "string", "details", "required",
                                  "code", "name", "message"),
                        "error");
}

static void add_reference(json_t *list, const char *channel, const char *id) {
    json_array_append_new(
        list, json_pack("{s:o}", "$ref", json_sprintf("#/channels/%s/messages/%s", channel, id)));
}

/* Adds an operation's request or result, in each encoding. Returns a new list of references. */
static json_t *add_messages(const struct document *document, const json_t *operation,
                            const char *operation_id, bool is_request) {
    const char *part = is_request ? "input" : "output";
    const char *channel = is_request ? REQUESTS : REPLIES;
    json_t *messages = is_request ? document->requests : document->replies;
    const char *type = contract_flag(operation, "streams") ? "part" : NULL;
    if (is_request)
        type = contract_flag(operation, "catch_all") ? NULL : contract_text(operation, "name");
    json_t *references = json_array();
    char id[2 * ID_SIZE];
    snprintf(id, sizeof id, "%s.%s", operation_id, is_request ? "request" : "result");
    json_object_set_new(
        messages, id, message_with(document, payload_of(document->worker, operation, part), type));
    add_reference(references, channel, id);
    if (!document->is_own_wire ||
        !*contract_text(contract_schema(document->worker, operation, part), "x-protobuf"))
        return references;

    snprintf(id, sizeof id, "%s.%s.binary", operation_id, is_request ? "request" : "result");
    json_t *binary =
        message_with(document, json_pack("{s:s, s:s}", "type", "string", "format", "binary"), type);
    json_object_update_new(binary, json_pack("{s:s, s:s+}", "contentType", "application/x-protobuf",
                                             "summary", contract_text(operation, part),
                                             " in binary protobuf. Its schema's x-protobuf has "
                                             "the field numbers."));
    json_object_set_new(messages, id, binary);
    add_reference(references, channel, id);
    return references;
}

/* ---- Operations ---- */

/* An operation's name may be any text, but an id has few characters. */
static void choose_id(char id[ID_SIZE], const json_t *taken, const char *name) {
    snprintf(id, WARREN_NAME_MAX + 1, "%s", *name ? name : "_");
    for (char *next = id; *(next += strspn(next, ID_CHARACTERS));)
        *next = '_';
    const size_t length = strlen(id);
    for (size_t number = json_object_size(taken); json_object_get(taken, id); number++)
        snprintf(id + length, ID_SIZE - length, "-%zu", number);
}

static void add_operation(const struct document *document, const json_t *operation) {
    const char *name = contract_text(operation, "name");
    const char *description = contract_text(operation, "description");
    char id[ID_SIZE];
    choose_id(id, document->operations, name);
    json_t *replies = add_messages(document, operation, id, false);
    add_reference(replies, REPLIES, FAILURE);
    json_t *reply =
        json_pack("{s:{s:s}, s:{s:s}, s:o}", "address", "location", "$message.header#/reply_to",
                  "channel", "$ref", "#/channels/" REPLIES, "messages", replies);
    json_object_set_new(
        document->operations, id,
        json_pack("{s:s, s:s, s:s*, s:{s:s}, s:o, s:o, s:O*, s:O*}", "action", "receive", "title",
                  name, "description", *description ? description : NULL, "channel", "$ref",
                  "#/channels/" REQUESTS, "messages", add_messages(document, operation, id, true),
                  "reply", reply, "x-warren-streams", json_object_get(operation, "streams"),
                  "x-warren-catch-all", json_object_get(operation, "catch_all")));
}

/* ---- The document ---- */

/* A service has no version of its own, so this is a digest that changes with its contract. */
static json_t *version_of(const json_t *worker) {
    json_t *contract = contract_to_json(worker);
    char *text = json_dumps(contract, JSON_COMPACT);
    unsigned char digest[SHA256_DIGEST_LENGTH];
    json_t *version =
        text && SHA256((const unsigned char *)text, strlen(text), digest)
            ? json_sprintf("%02x%02x%02x%02x", digest[0], digest[1], digest[2], digest[3])
            : NULL;
    free(text);
    json_decref(contract);
    return version;
}

static json_t *info_of(const struct document *document) {
    const char *dialect = contract_text(document->worker, "dialect");
    const char *own = contract_text(document->worker, "description");
    const char *opening = *own ? own : "A service on RabbitMQ.";
    json_t *description =
        document->is_own_wire
            ? json_sprintf("%s\n\nA request names its operation in the AMQP property `type`. "
                           "`reply_to` and `correlation_id` are AMQP properties too.",
                           opening)
            : json_sprintf("%s\n\nThe payloads here are arguments and results. They travel in the "
                           "messages of the dialect %s.",
                           opening, dialect);
    return json_pack("{s:s, s:o, s:o, s:s*}", "title", contract_text(document->worker, "service"),
                     "version", version_of(document->worker), "description", description,
                     "x-warren-dialect", *dialect ? dialect : NULL);
}

json_t *asyncapi_document(const json_t *worker) {
    const char *dialect = contract_text(worker, "dialect");
    const char *queue = contract_text(worker, "queue");
    const struct document document = {worker, json_object(), json_object(), json_object(),
                                      !*dialect || strcmp(dialect, "plain") == 0};
    const json_t *operations = json_object_get(worker, "operations");
    for (size_t i = 0; i < json_array_size(operations); i++)
        add_operation(&document, json_array_get(operations, i));
    json_object_set_new(document.replies, FAILURE, failure_message(&document));
    const json_t *given = json_object_get(worker, "schemas");
    json_t *schemas = json_is_object(given) ? json_deep_copy(given) : json_object();
    move_references(schemas);
    json_t *requests = json_pack("{s:s, s:o, s:{s:{s:s, s:{s:s}, s:s}}}", "address", queue,
                                 "messages", document.requests, "bindings", "amqp", "is", "queue",
                                 "queue", "name", queue, "bindingVersion", BINDING_VERSION);
    json_t *replies =
        json_pack("{s:n, s:s, s:o}", "address", "description",
                  "The queue that a request names in `reply_to`.", "messages", document.replies);
    return json_pack("{s:s, s:o, s:s, s:{s:o, s:o}, s:o, s:{s:o}}", "asyncapi", "3.0.0", "info",
                     info_of(&document), "defaultContentType", "application/json", "channels",
                     REQUESTS, requests, REPLIES, replies, "operations", document.operations,
                     "components", "schemas", schemas);
}
