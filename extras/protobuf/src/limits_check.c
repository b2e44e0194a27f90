/* Checks a decoded message against the limits in its .proto file. See walk.h for threads. */
#include "limits_check.h"

#include "walk.h"

#include <float.h>
#include <inttypes.h>
#include <unistr.h>

typedef const warren_protobuf_limits field_limits;

static bool check_message(struct walk *walk, message_type *type, const void *message);

static bool check_size(struct walk *walk, size_t size, uint64_t least, uint64_t most,
                       const char *unit) {
    const uint64_t bound = size < least ? least : most;
    return (size >= least && size <= most) ||
           walk_fail(walk, "must have at %s %" PRIu64 " %s%s, not %zu",
                     size < least ? "least" : "most", bound, unit, bound == 1 ? "" : "s", size);
}

/* The bounds of an integer are below 2^53, so it compares rightly as a double. NaN is in no
 * range. */
static bool check_range(struct walk *walk, field_limits *limits, struct typed_field field,
                        const void *value) {
    const enum value_kind kind = field_kind(field);
    const double number = kind == REAL       ? value_real(field, value)
                          : kind == UNSIGNED ? (double)value_unsigned(field, value)
                                             : (double)value_signed(field, value);
    const bool is_low = limits->has_min && !(number >= limits->min);
    if (!is_low && !(limits->has_max && !(number <= limits->max)))
        return true;
    const char *end = is_low ? "least" : "most";
    const double bound = is_low ? limits->min : limits->max;
    if (kind == SIGNED)
        return walk_fail(walk, "must be at %s %.0f, not %" PRId64, end, bound,
                         value_signed(field, value));
    if (kind == UNSIGNED)
        return walk_fail(walk, "must be at %s %.0f, not %" PRIu64, end, bound,
                         value_unsigned(field, value));
    const int digits = field.layout->type == PROTOBUF_C_TYPE_FLOAT ? FLT_DIG + 1 : DBL_DIG;
    return walk_fail(walk, "must be at %s %.*g, not %.*g", end, digits, bound, digits, number);
}

static bool check_defined(struct walk *walk, struct typed_field field, const void *value) {
    const ProtobufCEnumDescriptor *values = field.layout->descriptor;
    const int number = (int)value_signed(field, value);
    return value_enum_name(field, value) ||
           walk_fail(walk, "must be a value of %s, not %d", values->name, number);
}

static bool check_value(struct walk *walk, field_limits *limits, struct typed_field field,
                        const void *value) {
    message_type *type = field.info->type;
    if (type && limits && type->form == WARREN_PROTOBUF_ONLY_FIELD &&
        !field_is_repeated(field_at(type, 0)))
        return check_value(walk, limits, field_at(type, 0),
                           field_member(field_at(type, 0), value_message(value)));
    if (type)
        return check_message(walk, type, value_message(value));
    if (!limits)
        return true;
    switch (field_kind(field)) {
    case TEXT:
        return check_size(walk,
                          u8_mbsnlen((const uint8_t *)value_text(value), strlen(value_text(value))),
                          limits->min_length, limits->max_length, "character");
    case BYTES:
        return check_size(walk, ((const ProtobufCBinaryData *)value)->len, limits->min_length,
                          limits->max_length, "byte");
    case ENUMERATED:
        return !limits->defined_only || check_defined(walk, field, value);
    default:
        return check_range(walk, limits, field, value);
    }
}

static bool check_field(struct walk *walk, struct typed_field field, const void *message) {
    field_limits *limits = field.info->limits;
    const bool is_set = field_is_set(field, message);
    if (limits && limits->required && !is_set)
        return walk_fail(walk, "is required");
    if (!field_is_repeated(field))
        return (!is_set && field_has_presence(field)) ||
               check_value(walk, limits, field, field_member(field, message));
    const size_t count = field_count(field, message);
    if (limits && !check_size(walk, count, limits->min_count, limits->max_count, "element"))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!check_value(walk, limits, field, field_element(field, message, i)))
            return walk_failed_in_item(walk, field, message, i);
    return true;
}

static bool check_message(struct walk *walk, message_type *type, const void *message) {
    for (size_t i = 0; type->has_limits && i < type->descriptor->n_fields; i++) {
        const struct typed_field field = field_at(type, i);
        field_limits *limits = field.info->limits;
        if (limits && limits->oneof_required &&
            !*(const uint32_t *)field_quantifier(field, message))
            return walk_fail(walk, "is required: set one of its fields, such as %s",
                             field.info->name) ||
                   walk_failed_in_field(walk, field.info->oneof);
        if ((limits || field.info->type) && !check_field(walk, field, message))
            return walk_failed_in_member(walk, type, field);
    }
    return true;
}

bool limits_check(message_type *type, const void *message, warren_error *error) {
    struct walk walk;
    walk_init(&walk, NULL);
    return check_message(&walk, type, message) || walk_report(&walk, type, error);
}
