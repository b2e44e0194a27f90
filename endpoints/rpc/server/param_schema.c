/* An operation's declared parameters, and the check of a request against them. Any thread. */
#include "endpoints/rpc/server/param_schema.h"

#include "core/container.h"
#include "core/error.h"
#include "core/json_placeholder.h"
#include "core/text.h"

#include <math.h>
#include <string.h>

#define SEPARATORS " \t\r\n,"
#define PATH_MARKS ".["
#define ACCEPTS(json_kind) (1U << (json_kind))

struct param_type {
    const char *name;
    const char *phrase;
    unsigned accepts;
};

/* In the order in which a value is named: the first type that accepts it. */
static const struct param_type types[] = {
    {"string", "a string", ACCEPTS(JSON_STRING)},
    {"integer", "an integer", ACCEPTS(JSON_INTEGER)},
    {"number", "a number", ACCEPTS(JSON_INTEGER) | ACCEPTS(JSON_REAL)},
    {"boolean", "a boolean", ACCEPTS(JSON_TRUE) | ACCEPTS(JSON_FALSE)},
    {"object", "an object", ACCEPTS(JSON_OBJECT)},
    {"array", "an array", ACCEPTS(JSON_ARRAY)},
    {"any", "null", ~0U},
};

const char *param_type_name(const struct param *param) {
    return param->type->name;
}

static const struct param *find(const struct params *params, const char *name) {
    for (size_t i = 0; i < params->count; i++)
        if (strcmp(params->items[i].name, name) == 0)
            return &params->items[i];
    return NULL;
}

/* Returns a parameter such as "a.b" if the request has an object or an array "a" in its place. */
static const struct param *find_nested(const struct params *params, const json_t *arguments) {
    for (const struct param *param = params->first_path;
         param && param < params->items + params->count; param++) {
        char outer[WARREN_NAME_MAX + 1];
        const size_t length = strcspn(param->name, PATH_MARKS);
        if (!param->name[length] || json_object_get(arguments, param->name) ||
            !text_format(outer, sizeof outer, "%.*s", (int)length, param->name))
            continue;
        const json_t *value = json_object_get(arguments, outer);
        /* The first release let a declared "a" pass beside an optional "a.b". */
        if ((json_is_object(value) || json_is_array(value)) &&
            (!param->is_optional || !find(params, outer)))
            return param;
    }
    return NULL;
}

static const struct param_type *type_named(const char *name) {
    for (size_t i = 0; i < LENGTH_OF(types); i++)
        if (strcmp(name, types[i].name) == 0)
            return &types[i];
    return NULL;
}

/* Cuts the next word out of `*text`, and returns the mark that ended it, after any spaces. */
static char *take_word(char **text, char *mark) {
    char *word = *text + strspn(*text, SEPARATORS);
    char *end = word + strcspn(word, SEPARATORS "?:");
    *text = end + strspn(end, SEPARATORS);
    *mark = '\0';
    if (**text == '?' || **text == ':')
        *mark = *(*text)++;
    *end = '\0';
    return word;
}

static bool parse_one(struct param *param, char **text, warren_error *error) {
    char mark = '\0';
    param->name = take_word(text, &mark);
    param->is_optional = mark == '?';
    if (param->is_optional && *take_word(text, &mark))
        mark = '\0';
    if (!*param->name || mark != ':')
        return error_set(error, WARREN_INVALID, "\"%s\" is not written as NAME:TYPE or NAME?:TYPE",
                         param->name);
    const char *type = take_word(text, &mark);
    param->type = type_named(type);
    if (param->type && !mark)
        return true;
    return error_set(
        error, WARREN_INVALID,
        "\"%s\" has the type \"%s%.1s\", not string, number, integer, boolean, object, "
        "array or any",
        param->name, type, &mark);
}

bool params_parse(struct params *params, const char *text, struct arena *arena,
                  warren_error *error) {
    size_t most = 1;
    for (const char *colon = strchr(text, ':'); colon; colon = strchr(colon + 1, ':'))
        most++;
    char *rest = arena_copy(arena, text, strlen(text));
    *params = (struct params){.items = arena_allocate(arena, most * sizeof *params->items)};
    if (!rest || !params->items)
        return error_no_memory(error);
    for (; rest[strspn(rest, SEPARATORS)]; params->count++) {
        struct param *param = &params->items[params->count];
        if (!parse_one(param, &rest, error))
            return false;
        if (find(params, param->name))
            return error_set(error, WARREN_INVALID, "\"%s\" is declared twice", param->name);
        if (!params->first_path && strpbrk(param->name, PATH_MARKS))
            params->first_path = param;
    }
    return true;
}

static const char *phrase_for(const json_t *value) {
    if (warren_json_number_text(value))
        return "a number";
    const struct param_type *type = types;
    while (!(type->accepts & ACCEPTS(json_typeof(value))))
        type++;
    if (json_is_real(value) && json_real_value(value) == trunc(json_real_value(value)))
        return "a number";
    return json_is_real(value) ? "a number with a fraction" : type->phrase;
}

static bool blame(const char *field, warren_error *error) {
    json_t *details = json_pack("{s:s}", "field", field);
    const size_t size = json_dumpb(details, error->details, sizeof error->details, JSON_COMPACT);
    error->details[size < sizeof error->details ? size : 0] = '\0';
    json_decref(details);
    return false;
}

static bool refuse_type(const struct param *param, const json_t *value, warren_error *error) {
    return warren_error_set(error, CODE_BAD_REQUEST, NULL, "the argument \"%s\" must be %s, not %s",
                            param->name, param->type->phrase, phrase_for(value));
}

static bool refuse_number(const struct param *param, const json_t *number, const char *why,
                          warren_error *error) {
    char text[NUMBER_TEXT_SIZE];
    json_number_describe(number, text);
    return warren_error_set(error, CODE_BAD_REQUEST, NULL, "the argument \"%s\" is %s, which %s",
                            param->name, text, why);
}

/* A handler reads it as a C string, and would see only a part, or another character. */
static bool check_string(const struct param *param, const json_t *value, warren_error *error) {
    const char *text = json_string_value(value);
    if (!text || warren_json_number_text(value))
        return refuse_type(param, value, error);
    return strlen(text) == json_string_length(value) ||
           warren_error_set(error, CODE_BAD_REQUEST, NULL, "the argument \"%s\" holds %s",
                            param->name,
                            json_placeholders_occur(text, json_string_length(value))
                                ? "half of a surrogate pair, which is no character"
                                : "a zero byte");
}

static bool check_integer(const struct param *param, const json_t *value, json_t **converted,
                          warren_error *error) {
    json_int_t integer = 0;
    if (json_is_integer(value))
        return true;
    if (json_number_to_integer(value, &integer))
        return (*converted = json_integer(integer)) || error_no_memory(error);
    if (warren_json_number_text(value))
        return refuse_number(param, value, "does not fit a 64-bit signed integer", error);
    if (json_is_real(value) && json_real_value(value) == trunc(json_real_value(value)))
        return refuse_number(param, value,
                             "may have been rounded; write an integer of 2^53 or more without a "
                             "point or an exponent",
                             error);
    return refuse_type(param, value, error);
}

static bool check_number(const struct param *param, const json_t *value, json_t **converted,
                         warren_error *error) {
    /* An integer of 64 bits stays exact in the JSON. Reading it as a double logs any rounding. */
    if (json_is_number(value))
        return true;
    if (!warren_json_number_text(value))
        return refuse_type(param, value, error);
    double number = 0;
    if (!json_number_to_double(value, &number))
        return refuse_number(param, value, "a double cannot hold exactly", error);
    if (!isfinite(number))
        return refuse_number(param, value, "is not a finite number", error);
    return (*converted = json_real(number)) || error_no_memory(error);
}

/* Sets `converted` to a new value if the argument is right, but jansson has it as another type. */
static bool check_one(const struct param *param, const json_t *value, json_t **converted,
                      warren_error *error) {
    if (param->is_optional && (!value || json_is_null(value)))
        return true;
    if (!value)
        return warren_error_set(error, CODE_BAD_REQUEST, NULL, "the argument \"%s\" is missing",
                                param->name);
    switch (param->type->accepts) {
    case ACCEPTS(JSON_STRING):
        return check_string(param, value, error);
    case ACCEPTS(JSON_INTEGER):
        return check_integer(param, value, converted, error);
    case ACCEPTS(JSON_INTEGER) | ACCEPTS(JSON_REAL):
        return check_number(param, value, converted, error);
    default:
        return (param->type->accepts & ACCEPTS(json_typeof(value))) ||
               refuse_type(param, value, error);
    }
}

/* Takes `value`. The message and its parsed body may be shared, so both are copied. */
static bool replace_argument(warren_message **arguments, const char *name, json_t *value,
                             warren_error *error) {
    json_t *object = json_copy(warren_message_json(*arguments, NULL));
    warren_message *copy = message_clone(*arguments);
    if (json_object_set_new(object, name, value) != 0 || !message_is_sound(copy)) {
        json_decref(object);
        warren_message_release(copy);
        return error_no_memory(error);
    }
    atomic_store(&copy->json, object);
    message_seal(copy);
    warren_message_release(*arguments);
    *arguments = copy;
    return true;
}

static bool check_each(const struct params *params, warren_message **arguments, json_t *object,
                       warren_error *error) {
    for (size_t i = 0; i < params->count; i++) {
        const struct param *param = &params->items[i];
        json_t *converted = NULL;
        if (!check_one(param, json_object_get(object, param->name), &converted, error))
            return blame(param->name, error);
        if (converted) {
            if (!replace_argument(arguments, param->name, converted, error))
                return false;
            object = warren_message_json(*arguments, NULL);
        }
    }
    return true;
}

static bool refuse_unknown(const struct params *params, const char *name, warren_error *error) {
    warren_error_set(error, CODE_BAD_REQUEST, NULL, "there is no parameter \"%s\"%s", name,
                     params->count ? "; it takes " : ", nor any other");
    for (size_t i = 0; i < params->count; i++)
        warren_error_set(error, CODE_BAD_REQUEST, NULL, "%s%s%s", error->message, i ? ", " : "",
                         params->items[i].name);
    return blame(name, error);
}

bool params_check(const struct params *params, warren_message **arguments, warren_error *error) {
    json_t *object =
        warren_message_size(*arguments) ? warren_message_json(*arguments, error) : json_null();
    if (!object)
        return warren_error_set(error,
                                error->kind == WARREN_NO_RESOURCE ? error->code : CODE_BAD_REQUEST,
                                NULL, "%s", error->message);
    if (!json_is_object(object) && !json_is_null(object))
        return warren_error_set(error, CODE_BAD_REQUEST, NULL,
                                "the arguments must be a JSON object, not %s", phrase_for(object));
    const struct param *path = find_nested(params, object);
    if (path) {
        warren_error_set(error, CODE_BAD_REQUEST, NULL, "the parameter \"%s\" " NOT_A_PATH,
                         path->name);
        return blame(path->name, error);
    }
    /* A misspelt name says more than the missing one that it was meant to be. */
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(object, name, value) {
        if (!params->ignores_unknown && !find(params, name))
            return refuse_unknown(params, name, error);
    }
    return check_each(params, arguments, object, error);
}

bool params_check_reading(const struct params *params, const char *name, const char *type,
                          warren_error *error) {
    const struct param *param = find(params, name);
    if (!param)
        return error_set(error, WARREN_INVALID, "reads \"%s\", which is not among its params",
                         name);
    const struct param_type *read = type_named(type);
    return param->type == type_named("any") || !(param->type->accepts & ~read->accepts) ||
           error_set(error, WARREN_INVALID, "reads \"%s\" as %s, but its params say %s", name,
                     read->phrase, param->type->name);
}
