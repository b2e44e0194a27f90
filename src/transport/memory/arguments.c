/* Compares the arguments of two declarations, and describes them in RabbitMQ's words. No state. */
#include "transport/memory/arguments.h"

#include "transport/memory/refusal.h"

#include <string.h>

const char *mem_argument_type(const json_t *value) {
    static const char *const names[] = {
        [JSON_OBJECT] = "table", [JSON_ARRAY] = "array", [JSON_STRING] = "longstr",
        [JSON_INTEGER] = "long", [JSON_REAL] = "double", [JSON_TRUE] = "bool",
        [JSON_FALSE] = "bool",   [JSON_NULL] = "void",
    };
    const json_int_t integer = json_integer_value(value);
    if (json_is_integer(value) && integer >= INT32_MIN && integer <= INT32_MAX)
        return "signedint";
    return names[json_typeof(value)];
}

static bool refuse(struct mem_resource resource, const char *setting, const char *received,
                   const char *current, warren_error *error) {
    return mem_refuse_precondition(
        error, "inequivalent arg '%s' for " MEM_RESOURCE ": received %s but current is %s", setting,
        resource.kind, resource.name, received, current);
}

bool mem_same_text(struct mem_resource resource, const char *setting, const char *received,
                   const char *current, warren_error *error) {
    if (strcmp(received, current) == 0)
        return true;
    char quoted[2][NAME_SIZE];
    text_format(quoted[0], NAME_SIZE, "'%s'", received);
    text_format(quoted[1], NAME_SIZE, "'%s'", current);
    return refuse(resource, setting, quoted[0], quoted[1], error);
}

bool mem_same_flag(struct mem_resource resource, const char *setting, bool received, bool current,
                   warren_error *error) {
    return mem_same_text(resource, setting, received ? "true" : "false", current ? "true" : "false",
                         error);
}

/* RabbitMQ names a value's type only when there is no other value to compare it with. */
static void describe(char text[NAME_SIZE], const json_t *value, const json_t *other) {
    char plain[NAME_SIZE] = "";
    if (json_is_string(value))
        text_format(plain, sizeof plain, "%s", json_string_value(value));
    else if (value)
        (void)json_dumpb(value, plain, sizeof plain - 1, JSON_ENCODE_ANY | JSON_COMPACT);
    if (!value)
        text_format(text, NAME_SIZE, "none");
    else if (other)
        text_format(text, NAME_SIZE, "'%s'", plain);
    else
        text_format(text, NAME_SIZE, "the value '%s' of type '%s'", plain,
                    mem_argument_type(value));
}

bool mem_same_argument(struct mem_resource resource, const char *name, const json_t *received,
                       const json_t *current, warren_error *error) {
    const json_t *wanted = json_object_get(received, name);
    const json_t *held = json_object_get(current, name);
    if (wanted == held || json_equal(wanted, held))
        return true;
    char wanted_text[NAME_SIZE];
    char held_text[NAME_SIZE];
    describe(wanted_text, wanted, held);
    describe(held_text, held, wanted);
    return refuse(resource, name, wanted_text, held_text, error);
}
