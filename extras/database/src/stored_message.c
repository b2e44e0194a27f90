/* Writes and reads properties and headers, in the JSON forms that message.h defines. No state. */
#include "stored_message.h"

#include "errors.h"
#include "sql.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <stdlib.h>

bool is_plain_text(const char *data, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (!data[i] || !isascii(data[i]))
            return false;
    return true;
}

/* ---- Writing ---- */

/* Takes `object`. */
static bool print(json_t *object, char **text, warren_error *error) {
    const bool is_printed =
        object && (!json_object_size(object) ||
                   (*text = json_dumps(object, JSON_COMPACT | JSON_ENSURE_ASCII)));
    json_decref(object);
    return is_printed || fail_no_memory(error);
}

static bool print_headers(const warren_message *message, char **text, warren_error *error) {
    json_t *headers = warren_message_headers(message);
    for (void *each = json_object_iter(headers); each;
         each = json_object_iter_next(headers, each)) {
        const char *name = json_object_iter_key(each);
        if (json_object_iter_set_new(headers, each, warren_message_header_json(message, name))) {
            fail(error, INVALID_ARGUMENT, "the header \"%s\" cannot be stored as JSON", name);
            json_decref(headers);
            return false;
        }
    }
    return print(headers, text, error);
}

bool stored_metadata_write(struct stored_metadata *metadata, const warren_message *message,
                           const char *const *omitted, warren_error *error) {
    *metadata = (struct stored_metadata){0};
    json_t *properties = warren_message_properties(message);
    for (; *omitted; omitted++)
        json_object_del(properties, *omitted);
    return print(properties, &metadata->properties, error) &&
           print_headers(message, &metadata->headers, error);
}

/* The application may have given jansson an allocator of its own. */
void stored_metadata_free(struct stored_metadata *metadata) {
    json_free_t free_text = free;
    json_get_alloc_funcs(NULL, &free_text);
    if (metadata->properties)
        free_text(metadata->properties);
    if (metadata->headers)
        free_text(metadata->headers);
}

/* ---- Reading ---- */

static bool set_bytes(warren_message *message, warren_property property, const char *hexadecimal) {
    long size = 0;
    unsigned char *decoded = OPENSSL_hexstr2buf(hexadecimal, &size);
    const bool is_decoded = decoded != NULL;
    if (is_decoded)
        warren_message_set_property_bytes(message, property, decoded, (size_t)size);
    OPENSSL_free(decoded);
    return is_decoded;
}

static bool set_value(warren_message *message, warren_property property, const json_t *value) {
    const char *hexadecimal = json_string_value(json_object_get(value, "$bytes"));
    if (json_is_string(value))
        warren_message_set_property_bytes(message, property, json_string_value(value),
                                          json_string_length(value));
    else if (json_is_integer(value))
        warren_message_set_property_integer(message, property, json_integer_value(value));
    else
        return json_is_null(value) || (hexadecimal && set_bytes(message, property, hexadecimal));
    return true;
}

static bool set_property(warren_message *message, const char *name, json_t *value,
                         warren_error *error) {
    static const char *const names[] = {
        [WARREN_PROPERTY_CONTENT_TYPE] = "content_type",
        [WARREN_PROPERTY_CONTENT_ENCODING] = "content_encoding",
        [WARREN_PROPERTY_DELIVERY_MODE] = "delivery_mode",
        [WARREN_PROPERTY_PRIORITY] = "priority",
        [WARREN_PROPERTY_CORRELATION_ID] = "correlation_id",
        [WARREN_PROPERTY_REPLY_TO] = "reply_to",
        [WARREN_PROPERTY_EXPIRATION] = "expiration",
        [WARREN_PROPERTY_MESSAGE_ID] = "message_id",
        [WARREN_PROPERTY_TIMESTAMP] = "timestamp",
        [WARREN_PROPERTY_TYPE] = "type",
        [WARREN_PROPERTY_USER_ID] = "user_id",
        [WARREN_PROPERTY_APP_ID] = "app_id",
        [WARREN_PROPERTY_CLUSTER_ID] = "cluster_id",
    };
    for (size_t i = 0; i < LENGTH_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return set_value(message, (warren_property)i, value) ||
                   fail(error, INVALID_ARGUMENT,
                        "the property %s is not a string, an integer or {\"$bytes\": HEX}", name);
    return fail(error, INVALID_ARGUMENT, "AMQP has no property \"%s\"", name);
}

/* The message keeps the fault, if there is one. */
static bool set_header(warren_message *message, const char *name, json_t *value,
                       warren_error *error) {
    warren_message_set_header_json(message, name, json_incref(value));
    return true;
}

typedef bool member_setter(warren_message *message, const char *name, json_t *value,
                           warren_error *error);

static bool set_members(warren_message *message, const struct sql_value *column, const char *what,
                        member_setter *set, warren_error *error) {
    if (!column->size)
        return true;
    json_error_t syntax;
    json_t *object =
        json_loadb(column->data, column->size, JSON_ALLOW_NUL | JSON_DECODE_ANY, &syntax);
    if (!object && json_error_code(&syntax) == json_error_out_of_memory)
        return fail_no_memory(error);
    bool is_set = json_is_object(object) || json_is_null(object) ||
                  fail(error, INVALID_ARGUMENT, "the column %s is not a JSON object%s%s", what,
                       object ? "" : ": ", object ? "" : syntax.text);
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(object, name, value) {
        is_set = is_set && set(message, name, value, error);
    }
    json_decref(object);
    return is_set;
}

bool stored_metadata_read(warren_message *message, const struct sql_value *properties,
                          const struct sql_value *headers, warren_error *error) {
    return set_members(message, properties, "properties", set_property, error) &&
           set_members(message, headers, "headers", set_header, error) &&
           warren_message_check(message, error);
}
