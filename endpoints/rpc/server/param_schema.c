/* An operation's declared parameters, and the check of a request against them. Any thread. */
#include "endpoints/rpc/server/param_schema.h"

#include "core/container.h"
#include "core/error.h"
#include "core/text.h"

#include <string.h>

#define SEPARATORS " \t\r\n,"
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
    }
    return true;
}

static const char *phrase_for(const json_t *value) {
    const struct param_type *type = types;
    while (!(type->accepts & ACCEPTS(json_typeof(value))))
        type++;
    return json_is_real(value) ? "a number with a fraction or an exponent" : type->phrase;
}

static bool blame(const char *field, warren_error *error) {
    json_t *details = json_pack("{s:s}", "field", field);
    const size_t size = json_dumpb(details, error->details, sizeof error->details, JSON_COMPACT);
    error->details[size < sizeof error->details ? size : 0] = '\0';
    json_decref(details);
    return false;
}

static bool check_one(const struct param *param, const json_t *value, warren_error *error) {
    if (param->is_optional && (!value || json_is_null(value)))
        return true;
    if (!value)
        return warren_error_set(error, CODE_BAD_REQUEST, NULL, "the argument \"%s\" is missing",
                                param->name);
    if (!(param->type->accepts & ACCEPTS(json_typeof(value))))
        return warren_error_set(error, CODE_BAD_REQUEST, NULL,
                                "the argument \"%s\" must be %s, not %s", param->name,
                                param->type->phrase, phrase_for(value));
    /* A handler reads it as a C string, and would see only a part. */
    if (param->type->accepts == ACCEPTS(JSON_STRING) &&
        strlen(json_string_value(value)) != json_string_length(value))
        return warren_error_set(error, CODE_BAD_REQUEST, NULL,
                                "the argument \"%s\" holds a zero byte", param->name);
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

bool params_check(const struct params *params, warren_message *arguments, warren_error *error) {
    json_t *object = arguments->size ? warren_message_json(arguments, error) : json_null();
    if (!object)
        return warren_error_set(error,
                                error->kind == WARREN_NO_RESOURCE ? error->code : CODE_BAD_REQUEST,
                                NULL, "%s", error->message);
    if (!json_is_object(object) && !json_is_null(object))
        return warren_error_set(error, CODE_BAD_REQUEST, NULL,
                                "the arguments must be a JSON object, not %s", phrase_for(object));
    /* A misspelt name says more than the missing one that it was meant to be. */
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(object, name, value) {
        if (!find(params, name))
            return refuse_unknown(params, name, error);
    }
    for (size_t i = 0; i < params->count; i++)
        if (!check_one(&params->items[i], json_object_get(object, params->items[i].name), error))
            return blame(params->items[i].name, error);
    return true;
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
