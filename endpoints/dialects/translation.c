/* Runs a dialect's functions for a client or a server. Safe on any thread. */
#include "endpoints/dialects/translation.h"

#include "core/error.h"
#include "core/message.h"

#include <string.h>

bool dialect_copy(struct dialect *dialect, const warren_dialect *given, warren_error *error) {
    if (!given)
        return true;
    if (!options_known(given, error) || !name_check(given->name, "dialect's name", error))
        return false;
    dialect->functions = *given;
    dialect->functions.name = NULL;
    text_format(dialect->name, sizeof dialect->name, "%s", given->name);
    return true;
}

/* A function may fail without giving a reason. */
static bool report_refusal(const struct dialect *dialect, const warren_error *reason,
                           warren_error *error) {
    return reason->kind == WARREN_OK ? warren_error_set(error, CODE_BAD_REQUEST, NULL,
                                                        "the dialect %s refused it", dialect->name)
                                     : error_copy(error, reason);
}

bool dialect_locate(const struct dialect *dialect, const char *service,
                    warren_service_location *location, warren_error *error) {
    if (!name_check(service, "service name", error))
        return false;
    *location = (warren_service_location){.exchange_type = "topic"};
    text_format(location->service, sizeof location->service, "%s", service);
    memcpy(location->queue, location->service, sizeof location->queue);
    memcpy(location->pattern, location->service, sizeof location->pattern);
    warren_locator *locate = dialect->functions.locate;
    warren_error reason = {0};
    if (locate && !locate(location, dialect->functions.state, &reason))
        return report_refusal(dialect, &reason, error);
    return !location->routes_replies || location->exchange[0] ||
           error_set(error, WARREN_INVALID, "the dialect %s routes replies, but has no exchange",
                     dialect->name);
}

bool dialect_refuse(const struct dialect *dialect, const char *what, warren_error *error) {
    return error_set(error, WARREN_INVALID, "the dialect %s cannot carry %s", dialect->name, what);
}

void translation_init(warren_translation *translation, const struct dialect *dialect,
                      const char *service, warren_message *message, struct route route) {
    *translation = (warren_translation){
        .service = service, .message = message, .state = dialect->functions.state};
    text_format(translation->exchange, sizeof translation->exchange, "%s", route.exchange);
    text_format(translation->key, sizeof translation->key, "%s", route.key);
}

json_t *warren_translation_value(const warren_translation *translation, warren_error *error) {
    if (!handle_given(translation, "translation", error))
        return NULL;
    warren_message *message = translation->message;
    const char *type = warren_message_content_type(message);
    const char *data = warren_message_data(message);
    const size_t size = warren_message_size(message);
    const bool is_text = text_starts_with(type, "text/");
    if (!size && !is_text)
        return json_null();
    warren_error reason = {.message = "it is not UTF-8"};
    json_t *value = is_text ? NULL : json_incref(warren_message_json(message, &reason));
    if (!value && (is_text || !type) && text_is_utf8(data, size)) {
        value = json_stringn(data, size);
        if (!value)
            error_no_memory(error);
    } else if (!value) {
        error_set(error, reason.kind == WARREN_NO_RESOURCE ? reason.kind : WARREN_INVALID,
                  "the dialect carries JSON and text only, not this %s body: %s",
                  type ? type : "binary", reason.message);
    }
    return value;
}

bool message_replace_json(warren_message *message, json_t *body, warren_error *error) {
    warren_message *printed = warren_message_from_json(body);
    const bool is_printed = message_check(printed, SIZE_MAX, error);
    if (is_printed)
        warren_message_set_body(message, printed->body, printed->size, CONTENT_TYPE_JSON);
    warren_message_release(printed);
    return is_printed;
}

bool translation_run(warren_translation *translation, const struct dialect *dialect,
                     warren_translator *translator, warren_error *error) {
    warren_message *message = translation->message;
    warren_error reason = {0};
    if (!message_check(message, SIZE_MAX, error))
        return false;
    if (translator && !translator(translation, &reason)) {
        json_decref(translation->body);
        return report_refusal(dialect, &reason, error);
    }
    return (!translation->body || message_replace_json(message, translation->body, error)) &&
           message_check(message, SIZE_MAX, error);
}

bool translation_encode(warren_translation *translation, const struct dialect *dialect,
                        warren_translator *translator, warren_error *error) {
    warren_message *message = translation->message;
    const bool is_encoded = translation_run(translation, dialect, translator, error);
    json_decref(translation->positional);
    return is_encoded &&
           (message_set_route(message, (struct route){translation->exchange, translation->key}) ||
            error_no_memory(error));
}

bool message_set_route(warren_message *message, struct route route) {
    char *names =
        message_is_sound(message)
            ? arena_allocate(&message->arena, strlen(route.exchange) + strlen(route.key) + 2)
            : NULL;
    if (!names)
        return false;
    stpcpy(stpcpy(names, route.exchange) + 1, route.key);
    message->route = names;
    return true;
}

struct route message_route(const warren_message *message, struct route usual) {
    const char *names = message->route;
    return names ? (struct route){names, names + strlen(names) + 1} : usual;
}
