/* Positional arguments, which a dialect's request may have. Safe on any thread. */
#include "endpoints/rpc/server/positional.h"

#include "core/error.h"
#include "endpoints/dialects/translation.h"

#define POSITIONAL "args"
#define NAMED "kwargs"

bool positional_add(warren_message *request, json_t *positional, bool *has_both_kinds,
                    warren_error *error) {
    if (positional && !json_is_array(positional))
        return warren_error_set(error, CODE_BAD_REQUEST, NULL,
                                "the positional arguments are not an array");
    if (!json_array_size(positional))
        return true;
    warren_error reason = {0};
    json_t *named = warren_message_json(request, &reason);
    if (reason.kind == WARREN_NO_RESOURCE)
        return error_no_memory(error);
    *has_both_kinds = json_object_size(named) > 0;
    return message_replace_json(request,
                                *has_both_kinds
                                    ? json_pack("{s:O, s:O}", POSITIONAL, positional, NAMED, named)
                                    : json_incref(positional),
                                error);
}

static bool add_names(json_t *named, const json_t *positional, const struct params *params,
                      warren_error *error) {
    const size_t count = json_array_size(positional);
    if (count > params->count && !params->ignores_unknown)
        return warren_error_set(error, CODE_BAD_REQUEST, NULL,
                                "it takes %zu argument%s at most, and got %zu by position",
                                params->count, params->count == 1 ? "" : "s", count);
    for (size_t i = 0; i < count && i < params->count; i++) {
        const char *name = params->items[i].name;
        if (json_object_get(named, name))
            return warren_error_set(error, CODE_BAD_REQUEST, NULL,
                                    "the argument \"%s\" is given by position and by name", name);
        if (json_object_set(named, name, json_array_get(positional, i)) != 0)
            return error_no_memory(error);
    }
    return true;
}

/* Takes `named`. */
static bool replace_request(warren_message **request, json_t *named, warren_error *error) {
    warren_message *renamed = message_clone(*request);
    return message_replace_if(message_replace_json(renamed, named, error), request, renamed);
}

/* An interceptor may have put other members beside the two, which are named arguments too. */
static json_t *copy_named(json_t *both) {
    json_t *named = json_copy(both);
    json_object_del(named, POSITIONAL);
    json_object_del(named, NAMED);
    if (json_object_update(named, json_object_get(both, NAMED)) == 0)
        return named;
    json_decref(named);
    return NULL;
}

bool positional_name(warren_message **request, bool has_both_kinds, const struct params *params,
                     warren_error *error) {
    json_t *body = warren_message_json(*request, NULL);
    /* An interceptor may have replaced the body. */
    has_both_kinds &= json_is_array(json_object_get(body, POSITIONAL)) &&
                      json_is_object(json_object_get(body, NAMED));
    if (!body || json_is_null(body) || (json_is_object(body) && !has_both_kinds))
        return true;
    json_t *given = has_both_kinds ? json_object_get(body, POSITIONAL) : body;
    json_t *positional = json_is_array(given) ? json_incref(given) : json_pack("[O]", given);
    json_t *named = has_both_kinds ? copy_named(body) : json_object();
    const bool is_named = ((positional && named) || error_no_memory(error)) &&
                          add_names(named, positional, params, error) &&
                          replace_request(request, json_incref(named), error);
    json_decref(named);
    json_decref(positional);
    return is_named;
}
