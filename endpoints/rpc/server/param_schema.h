/* An operation's declared parameters, and the check of a request against them. Any thread. */
#ifndef ENDPOINTS_RPC_SERVER_PARAM_SCHEMA_H
#define ENDPOINTS_RPC_SERVER_PARAM_SCHEMA_H

#include "core/message.h"

struct param_type;

struct param {
    const char *name;
    const struct param_type *type;
    bool is_optional;
};

struct params {
    struct param *items;
    size_t count;
    bool ignores_unknown;
    /* The first whose name looks like a path, such as "a.b" or "a[0]", or NULL. */
    const struct param *first_path;
};

/* Follows the name of such a parameter in a message. */
#define NOT_A_PATH                                                                                 \
    "is the whole name of one argument, not a path: params checks nothing inside an object or an " \
    "array"

/* "string", "integer" and so on. Static. */
const char *param_type_name(const struct param *param);

/* Reads "sku:string note?:string". What it makes lives in `arena`. */
bool params_parse(struct params *params, const char *text, struct arena *arena,
                  warren_error *error);

/* The error is a 400 that names the field, in its message and as "field" in its details. If an
 * argument is right but has another type in jansson, as 1.0 does for an integer, this replaces the
 * reference in `*arguments` by one to a copy whose parsed body has the declared type. */
bool params_check(const struct params *params, warren_message **arguments, warren_error *error);

/* Whether the argument `name` can be read as `type`, whatever a request gives for it. The message
 * continues "the handler ...". One that is declared as "any" is the handler's to tell apart. */
bool params_check_reading(const struct params *params, const char *name, const char *type,
                          warren_error *error);

#endif
