/* What Celery and Nameko share. Safe on any thread. */
#include "endpoints/dialects/kombu.h"

#include <string.h>

enum { BAD_REQUEST = 400, PERSISTENT = 2 };

bool kombu_is_compressed(const warren_message *message, void *state) {
    const char *compression = warren_message_header(message, "compression");
    return compression && strcmp(compression, "application/x-gzip") == 0;
}

json_t *kombu_read_body(warren_message *message, const char *framework, warren_error *error) {
    const char *type = warren_message_content_type(message);
    const char *compression = warren_message_header(message, "compression");
    if (type && strcmp(type, "application/json") != 0)
        warren_error_set(error, BAD_REQUEST, NULL, "Warren reads %s's JSON only, not %s", framework,
                         strcmp(type, "application/x-python-serialize") == 0 ? "pickle" : type);
    else if (compression && !kombu_is_compressed(message, NULL))
        warren_error_set(error, BAD_REQUEST, NULL,
                         "Warren reads %s's gzip compression only, not %s", framework, compression);
    else
        return warren_message_json(message, error);
    return NULL;
}

json_t *kombu_prepare_call(const warren_translation *call, warren_error *error) {
    warren_message *request = call->message;
    if (!warren_message_property_integer(request, WARREN_PROPERTY_DELIVERY_MODE, &(int64_t){0}))
        warren_message_set_property_integer(request, WARREN_PROPERTY_DELIVERY_MODE, PERSISTENT);
    warren_message_remove_header(request, "compression");
    json_t *given = warren_translation_value(call, error);
    if (json_is_object(given))
        return json_pack("{s:[], s:o}", "args", "kwargs", given);
    if (json_is_null(given))
        return json_pack("{s:[], s:{}}", "args", "kwargs");
    return json_pack(json_is_array(given) ? "{s:o, s:{}}" : "{s:[o], s:{}}", "args", given,
                     "kwargs");
}
