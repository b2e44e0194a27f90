/* The dialect "celery": Celery's protocol 2 in JSON, with the rpc:// result backend. A task's body
 * is [args, kwargs, workflow], and its name and id are headers. Safe on any thread. */
#include "endpoints/dialects/kombu.h"

#include <ctype.h>
#include <string.h>
#include <time.h>
#include <warren/dialect.h>

enum { BAD_REQUEST = 400, TIMEOUT = 408, CANCELLED = 499, INTERNAL = 500 };
enum { ARGS, KWARGS, WORKFLOW };

#define refuse(error, ...) warren_error_set(error, BAD_REQUEST, NULL, __VA_ARGS__)

static bool is(const char *text, const char *wanted) {
    return text && strcmp(text, wanted) == 0;
}

static const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

/* Celery's own client declares the queue too. */
static bool locate(warren_service_location *location, void *state, warren_error *error) {
    location->one_way_creates_queue = true;
    return true;
}

/* Reads Python's isoformat(), rounding up. A time with no offset is in UTC. */
static bool read_time(const warren_message *task, const char *name, int64_t *ms,
                      warren_error *error) {
    const char *text = warren_message_header(task, name);
    if (!text)
        return true;
    struct tm time = {0};
    struct tm zone = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &time);
    int64_t microseconds = 0;
    if (rest && *rest == '.')
        for (int64_t unit = 100000; isdigit((unsigned char)*++rest); unit /= 10)
            microseconds += (*rest - '0') * unit;
    if (rest && *rest)
        rest = strptime(rest, "%z", &zone);
    if (!rest || *rest)
        return refuse(error, "the task's %s is not an ISO 8601 time: %s", name, text);
    const int64_t seconds = timegm(&time) - zone.tm_gmtoff;
    *ms = seconds > 0 ? seconds * 1000 + (microseconds + 999) / 1000 : 1;
    return true;
}

static void write_time(warren_message *task, const char *name, int64_t ms) {
    const time_t seconds = (ms + 999) / 1000;
    struct tm time;
    char text[sizeof "2000-01-01T00:00:00+00:00"];
    if (gmtime_r(&seconds, &time) && strftime(text, sizeof text, "%FT%T+00:00", &time))
        warren_message_set_header(task, name, text);
}

static bool encode_request(warren_translation *call, warren_error *error) {
    warren_message *task = call->message;
    const char *name = warren_message_property(task, WARREN_PROPERTY_TYPE);
    /* Each copy of a one-way request has the same message id, but a correlation id of its own. */
    const char *id =
        warren_message_property(task, WARREN_PROPERTY_REPLY_TO) || !warren_message_id(task)
            ? warren_message_property(task, WARREN_PROPERTY_CORRELATION_ID)
            : warren_message_id(task);
    const char *conversation = warren_message_header(task, "conversation");
    if (!name)
        return refuse(error, "a call to Celery must name its task");
    warren_message_set_header(task, "task", name);
    warren_message_set_header(task, "id", id);
    if (!warren_message_header(task, "root_id"))
        warren_message_set_header(task, "root_id", conversation ? conversation : id);
    warren_message_set_header_boolean(task, "ignore_result",
                                      !warren_message_property(task, WARREN_PROPERTY_REPLY_TO));
    /* Only on demand, because Celery 5.2 cannot retry a task that has this header. */
    if (call->deadline_ms && warren_message_property(task, WARREN_PROPERTY_EXPIRATION))
        write_time(task, "expires", call->deadline_ms);
    json_t *given = kombu_prepare_call(call, error);
    call->body =
        json_pack("[O, O, {}]", json_object_get(given, "args"), json_object_get(given, "kwargs"));
    json_decref(given);
    return call->body != NULL;
}

/* To run the task without what must follow it would look like success. */
static bool check_workflow(const json_t *workflow, warren_error *error) {
    static const char *const parts[][2] = {{"chain", "chain"},
                                           {"chord", "chord"},
                                           {"callbacks", "link callback"},
                                           {"errbacks", "link_error callback"}};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        const json_t *part = json_object_get(workflow, parts[i][0]);
        if (json_array_size(part) || json_object_size(part))
            return refuse(error, "Warren cannot carry a Celery %s, so the task was not run",
                          parts[i][1]);
    }
    return true;
}

static bool decode_request(warren_translation *call, warren_error *error) {
    warren_message *task = call->message;
    const char *name = warren_message_header(task, "task");
    const char *root = warren_message_header(task, "root_id");
    json_t *body = kombu_read_body(call->message, "Celery", error);
    if (!body)
        return false;
    if (!name && text_at(body, "task"))
        return refuse(error, "Warren reads Celery's protocol 2 only, not protocol 1");
    if (!name || !json_is_array(json_array_get(body, ARGS)) ||
        !json_is_object(json_array_get(body, KWARGS)))
        return refuse(error,
                      "a Celery task has the header \"task\" and the body [args, kwargs, …]");
    if (!check_workflow(json_array_get(body, WORKFLOW), error) ||
        !read_time(task, "eta", &call->not_before_ms, error) ||
        !read_time(task, "expires", &call->deadline_ms, error))
        return false;
    bool ignores_result = false;
    if (warren_message_header_boolean(task, "ignore_result", &ignores_result) && ignores_result)
        warren_message_remove_property(task, WARREN_PROPERTY_REPLY_TO);
    if (root && !warren_message_header(task, "conversation"))
        warren_message_set_header(task, "conversation", root);
    warren_message_set_property(task, WARREN_PROPERTY_TYPE, name);
    call->positional = json_incref(json_array_get(body, ARGS));
    call->body = json_incref(json_array_get(body, KWARGS));
    return true;
}

/* The caller raises the class that it finds in `exc_module`, or else makes one with that name. It
 * rejects a built-in that is no exception, such as "open". */
static json_t *exception_for(const warren_translation *reply, json_t *failure) {
    const char *type = text_at(failure, "name");
    const char *message = text_at(failure, "message");
    if (is(type, "unknown_operation")) {
        type = "celery.exceptions.NotRegistered";
        message = warren_message_header(reply->request, "task");
    } else if (is(type, "deadline_passed")) {
        type = "celery.exceptions.TaskRevokedError";
        message = "expired";
    } else if (!type || is(type, "bad_arguments")) {
        type = "TypeError";
    }
    const char *dot = strrchr(type, '.');
    json_t *module = dot ? json_stringn(type, (size_t)(dot - type)) : NULL;
    if (!dot && (strstr(type, "Error") || strstr(type, "Exception")))
        module = json_string("builtins");
    return json_pack("{s:s, s:o?, s:[o?]}", "exc_type", dot ? dot + 1 : type, "exc_module", module,
                     "exc_message", json_string(message));
}

/* The caller of a chain may wait for any of its tasks, so each gets the refusal. */
static const char *awaited_id(warren_translation *reply) {
    json_t *body = reply->is_failure ? warren_message_json(reply->request, NULL) : NULL;
    json_t *chain = json_object_get(json_array_get(body, WORKFLOW), "chain");
    json_t *later = reply->reply_index ? json_array_get(chain, reply->reply_index - 1) : NULL;
    const char *id = text_at(json_object_get(later, "options"), "task_id");
    reply->has_more = reply->reply_index < json_array_size(chain);
    if (id && strlen(id) <= WARREN_NAME_MAX)
        warren_message_set_property(reply->message, WARREN_PROPERTY_CORRELATION_ID, id);
    else
        id = warren_message_header(reply->request, "id");
    return id ? id : warren_message_property(reply->request, WARREN_PROPERTY_CORRELATION_ID);
}

/* Celery ignores the member "warren", from which a Warren caller gets the failure unchanged. */
static bool encode_reply(warren_translation *reply, warren_error *error) {
    json_t *value = warren_translation_value(reply, error);
    if (!value)
        return false;
    const char *failed = is(text_at(value, "name"), "deadline_passed") ? "REVOKED" : "FAILURE";
    reply->body =
        json_pack("{s:o?, s:s, s:o, s:n, s:[], s:o*}", "task_id", json_string(awaited_id(reply)),
                  "status", reply->is_failure ? failed : "SUCCESS", "result",
                  reply->is_failure ? exception_for(reply, value) : value, "traceback", "children",
                  "warren", reply->is_failure ? value : NULL);
    return reply->body != NULL;
}

/* Returns an exception's arguments as one new string, or NULL if it has none. */
static json_t *message_for(json_t *arguments) {
    json_t *shown = json_array_size(arguments) == 1 ? json_array_get(arguments, 0) : arguments;
    if (json_is_string(shown) && !warren_json_number_text(shown))
        return json_incref(shown);
    warren_message *printed = warren_message_from_json(json_incref(shown));
    json_t *message = json_array_size(arguments) ? json_string(warren_message_data(printed)) : NULL;
    warren_message_release(printed);
    return message;
}

static json_t *failure_for(const json_t *state, const char *status) {
    json_t *exception = json_object_get(state, "result");
    json_t *arguments = json_object_get(exception, "exc_message");
    json_t *message = message_for(arguments);
    const char *type = text_at(exception, "exc_type");
    int code = is(type, "NotRegistered") ? BAD_REQUEST : INTERNAL;
    if (is(status, "REVOKED"))
        code = is(json_string_value(message), "expired") ? TIMEOUT : CANCELLED;
    return json_pack("{s:i, s:s*, s:o, s:{s:O*, s:O*, s:O*}}", "code", code, "name", type,
                     "message", message ? message : json_string(type ? type : status), "details",
                     "module", json_object_get(exception, "exc_module"), "args", arguments,
                     "traceback", json_object_get(state, "traceback"));
}

static bool decode_reply(warren_translation *reply, warren_error *error) {
    json_t *state = kombu_read_body(reply->message, "Celery", error);
    const char *status = text_at(state, "status");
    if (!status)
        return state && refuse(error, "a Celery result has the member \"status\"");
    reply->is_failure = is(status, "FAILURE") || is(status, "REVOKED");
    /* STARTED, RETRY and a task's own states come before the result. */
    reply->has_more = reply->is_empty = !reply->is_failure && !is(status, "SUCCESS");
    json_t *given = json_object_get(state, reply->is_failure ? "warren" : "result");
    if (given || !reply->is_failure)
        reply->body = given ? json_incref(given) : json_null();
    else
        reply->body = failure_for(state, status);
    return reply->body != NULL;
}

const warren_dialect *warren_celery_dialect(void) {
    static const warren_dialect dialect = {.name = "celery",
                                           .locate = locate,
                                           .encode_request = encode_request,
                                           .decode_request = decode_request,
                                           .encode_reply = encode_reply,
                                           .decode_reply = decode_reply,
                                           .is_compressed = kombu_is_compressed,
                                           .unique_correlation_ids = true};
    return &dialect;
}
