/* Numbers, strings, bytes and enums in the JSON mapping. See walk.h for threads. */
#include "build.h"
#include "json.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <openssl/evp.h>
#include <stdlib.h>

#define DIGITS "0123456789"
#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz" DIGITS "+/-_"
#define REPLACEMENT_CHARACTER "\xEF\xBF\xBD"

enum { SHOWN_SIZE = 40, DECIMAL = 10, BASE64_GROUP = 4, BASE64_GROUP_BYTES = 3 };

const char *json_text_of(const json_t *json) {
    return warren_json_number_text(json) ? NULL : json_string_value(json);
}

json_t *json_checked(struct walk *walk, json_t *json) {
    if (!json)
        walk_lack_memory(walk);
    return json;
}

bool json_is_null_value(struct typed_field field) {
    const ProtobufCEnumDescriptor *values = field.layout->descriptor;
    return field_kind(field) == ENUMERATED &&
           strcmp(values->name, "google.protobuf.NullValue") == 0;
}

bool json_refuse(struct walk *walk, const char *expected, const json_t *json) {
    static const char *const phrases[] = {[JSON_OBJECT] = "an object",
                                          [JSON_ARRAY] = "an array",
                                          [JSON_TRUE] = "true",
                                          [JSON_FALSE] = "false",
                                          [JSON_NULL] = "null"};
    const char *text = json_string_value(json);
    const char *quote = json_text_of(json) ? "\"" : "";
    const int length = text ? text_prefix_length(text, SHOWN_SIZE) : 0;
    if (text)
        return walk_fail(walk, "must be %s, not %s%.*s%s%s", expected, quote, length, text,
                         text[length] ? "..." : "", quote);
    if (json_is_integer(json))
        return walk_fail(walk, "must be %s, not %lld", expected, json_integer_value(json));
    if (json_is_real(json))
        return walk_fail(walk, "must be %s, not %.*g", expected, DBL_DIG, json_real_value(json));
    return walk_fail(walk, "must be %s, not %s", expected, phrases[json_typeof(json)]);
}

/* ---- Reading ---- */

/* Returns the text of a string, or of a number that jansson cannot hold. "" for anything else. */
static const char *number_text_of(const json_t *json) {
    const char *text = json_string_value(json);
    return text && (!json_text_of(json) || strlen(text) == json_string_length(json)) ? text : "";
}

static bool parse_real(const json_t *json, double *number) {
    const char *text = number_text_of(json);
    *number = json_number_value(json);
    if (json_is_number(json))
        return true;
    /* In glibc, this locale is static. */
    char *end = NULL;
    *number = strtod_l(text, &end, newlocale(LC_ALL_MASK, "C", NULL));
    return strcmp(text, "NaN") == 0 || strcmp(text + (*text == '-'), "Infinity") == 0 ||
           (*text && !*end && !text[strspn(text, DIGITS "+-.eE")] && isfinite(*number));
}

/* Also reads 1.0 and 1e3, if they are too small to have been rounded. */
static bool parse_integer(const json_t *json, bool *is_negative, uint64_t *magnitude) {
    const char *text = number_text_of(json);
    const char *digits = text + (*text == '-');
    double number = 0;
    if (json_is_integer(json)) {
        const json_int_t integer = json_integer_value(json);
        *is_negative = integer < 0;
        *magnitude = *is_negative ? -(uint64_t)integer : (uint64_t)integer;
        return true;
    }
    if (*digits && !digits[strspn(digits, DIGITS)]) {
        errno = 0;
        *is_negative = digits > text;
        *magnitude = strtoull(digits, NULL, DECIMAL);
        return errno == 0;
    }
    if (!parse_real(json, &number) || number != trunc(number) ||
        fabs(number) >= LEAST_INEXACT_INTEGER)
        return false;
    *is_negative = number < 0;
    *magnitude = (uint64_t)fabs(number);
    return true;
}

static bool store_integer(struct typed_field field, void *value, const json_t *json) {
    const bool is_signed = field_kind(field) != UNSIGNED;
    const uint64_t all_bits = field_value_size(field) == sizeof(uint64_t) ? UINT64_MAX : UINT32_MAX;
    const uint64_t most = all_bits >> is_signed;
    bool is_negative = false;
    uint64_t magnitude = 0;
    if (!parse_integer(json, &is_negative, &magnitude) ||
        magnitude > (is_negative ? (most + 1) * is_signed : most))
        return false;
    value_set_bits(field, value, is_negative ? -magnitude : magnitude);
    return true;
}

static bool read_integer(struct walk *walk, struct typed_field field, void *value,
                         const json_t *json) {
    static const char *const phrases[2][2] = {
        {"a 32-bit integer", "a 64-bit integer"},
        {"an unsigned 32-bit integer", "an unsigned 64-bit integer"}};
    const bool is_wide = field_value_size(field) == sizeof(uint64_t);
    if (store_integer(field, value, json))
        return true;
    if (is_wide && json_is_real(json) && fabs(json_real_value(json)) >= LEAST_INEXACT_INTEGER)
        return json_refuse(walk, "written without a point or an exponent at this size", json);
    return json_refuse(walk, phrases[field_kind(field) == UNSIGNED][is_wide], json);
}

static bool read_real(struct walk *walk, struct typed_field field, void *value,
                      const json_t *json) {
    double number = 0;
    if (!parse_real(json, &number))
        return json_refuse(walk, "a number that a double can hold", json);
    if (field.layout->type == PROTOBUF_C_TYPE_DOUBLE)
        *(double *)value = number;
    else if (isinf(*(float *)value = (float)number) && !isinf(number))
        return json_refuse(walk, "a number that a float can hold", json);
    return true;
}

static bool read_enum(struct walk *walk, struct typed_field field, void *value,
                      const json_t *json) {
    const ProtobufCEnumDescriptor *values = field.layout->descriptor;
    const ProtobufCEnumValue *named =
        protobuf_c_enum_descriptor_get_value_by_name(values, number_text_of(json));
    if (named || (json_is_null(json) && json_is_null_value(field))) {
        value_set_bits(field, value, named ? (uint64_t)named->value : 0);
        return true;
    }
    if (store_integer(field, value, json))
        return true;
    char expected[CAUSE_SIZE / 2];
    snprintf(expected, sizeof expected, "a value of %s", values->name);
    return json_refuse(walk, expected, json);
}

/* The mapping allows both alphabets, with or without padding. OpenSSL reads only one of these. */
static bool read_bytes(struct walk *walk, ProtobufCBinaryData *bytes, const json_t *json) {
    const char *text = json_text_of(json);
    const size_t length = text ? strspn(text, BASE64_DIGITS) : 0;
    const size_t padded = (length + BASE64_GROUP - 1) / BASE64_GROUP * BASE64_GROUP;
    if (!text || length % BASE64_GROUP == 1 || json_string_length(json) > padded ||
        json_string_length(json) != length + strspn(text + length, "="))
        return json_refuse(walk, "a string in base64", json);
    uint8_t *standard = walk_allocate(walk, padded + 1);
    bytes->len = length * BASE64_GROUP_BYTES / BASE64_GROUP;
    bytes->data = standard ? walk_allocate(walk, bytes->len + BASE64_GROUP_BYTES) : NULL;
    if (!bytes->data)
        return false;
    memset(standard, '=', padded + 1);
    for (size_t i = 0; i < length; i++)
        standard[i] = (uint8_t)(text[i] == '-' ? '+' : text[i] == '_' ? '/' : text[i]);
    return EVP_DecodeBlock(bytes->data, standard, (int)padded) >= 0 ||
           json_refuse(walk, "a string in base64", json);
}

bool json_read_scalar(struct walk *walk, struct typed_field field, void *value,
                      const json_t *json) {
    switch (field_kind(field)) {
    case REAL:
        return read_real(walk, field, value, json);
    case BOOLEAN:
        value_set_bits(field, value, json_is_true(json));
        return json_is_boolean(json) || json_refuse(walk, "true or false", json);
    case ENUMERATED:
        return read_enum(walk, field, value, json);
    case TEXT:
        return json_text_of(json)
                   ? build_text(walk, value, json_text_of(json), json_string_length(json))
                   : json_refuse(walk, "a string", json);
    case BYTES:
        return read_bytes(walk, value, json);
    default:
        return read_integer(walk, field, value, json);
    }
}

/* Warren parses a key with \u0000 or half of a surrogate pair as other text, and prints it as it
 * came. So such a key is one that does not print as itself. */
static bool is_stand_in(const char *key) {
    if (!strstr(key, REPLACEMENT_CHARACTER))
        return false;
    warren_message *printed = warren_message_from_json(json_pack("{s:n}", key));
    json_t *plain = json_loadb(warren_message_data(printed), warren_message_size(printed), 0, NULL);
    const bool is_itself = json_object_get(plain, key) != NULL;
    json_decref(plain);
    warren_message_release(printed);
    return !is_itself;
}

bool json_read_key(struct walk *walk, struct typed_field field, void *value, const char *key) {
    const enum value_kind kind = field_kind(field);
    if (is_stand_in(key))
        return walk_fail(walk, "has a key with a zero byte or half of a surrogate pair");
    if (kind == TEXT)
        return build_text(walk, value, key, strlen(key));
    const bool is_true = strcmp(key, "true") == 0;
    json_t *json = kind == BOOLEAN && (is_true || strcmp(key, "false") == 0)
                       ? json_boolean(is_true)
                       : json_checked(walk, json_string(key));
    const bool is_read = json && json_read_scalar(walk, field, value, json);
    json_decref(json);
    return is_read || walk_failed_in_key(walk, key);
}

/* ---- Writing ---- */

/* Returns the double with the fewest digits that reads as this float, so 0.1f is written as 0.1.
 * Other libraries refuse one that is above the largest float. */
static double shortest_for(float number) {
    for (int digits = FLT_DIG; digits <= FLT_DECIMAL_DIG; digits++) {
        char text[sizeof "-1.23456789e-38"];
        snprintf(text, sizeof text, "%.*g", digits, number);
        const double shorter = strtod(text, NULL);
        if ((float)shorter == number && fabs(shorter) <= FLT_MAX)
            return shorter;
    }
    return number;
}

static json_t *write_real(struct typed_field field, const void *value) {
    const double number = value_real(field, value);
    if (!isfinite(number))
        return json_string(isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity");
    return json_real(field.layout->type == PROTOBUF_C_TYPE_FLOAT ? shortest_for((float)number)
                                                                 : number);
}

static json_t *write_enum(struct typed_field field, const void *value) {
    if (json_is_null_value(field))
        return json_null();
    const char *name = value_enum_name(field, value);
    return name ? json_string(name) : json_integer(value_signed(field, value));
}

static json_t *write_bytes(struct walk *walk, const ProtobufCBinaryData *bytes) {
    const size_t length = (bytes->len + BASE64_GROUP_BYTES - 1) / BASE64_GROUP_BYTES * BASE64_GROUP;
    uint8_t *text = walk_allocate(walk, length + 1); /* The arena's limit is below INT_MAX. */
    if (text)
        EVP_EncodeBlock(text, bytes->data, (int)bytes->len);
    return text ? json_stringn_nocheck((const char *)text, length) : NULL;
}

static json_t *write_scalar(struct walk *walk, struct typed_field field, const void *value) {
    const bool is_wide = field_value_size(field) == sizeof(uint64_t);
    switch (field_kind(field)) {
    case SIGNED:
        return is_wide ? json_sprintf("%" PRId64, value_signed(field, value))
                       : json_integer(value_signed(field, value));
    case UNSIGNED:
        return is_wide ? json_sprintf("%" PRIu64, value_unsigned(field, value))
                       : json_integer((json_int_t)value_unsigned(field, value));
    case REAL:
        return write_real(field, value);
    case BOOLEAN:
        return json_boolean(value_signed(field, value));
    case ENUMERATED:
        return write_enum(field, value);
    case TEXT:
        return json_string_nocheck(value_text(value));
    default:
        return write_bytes(walk, value);
    }
}

json_t *json_write_scalar(struct walk *walk, struct typed_field field, const void *value) {
    return json_checked(walk, write_scalar(walk, field, value));
}
