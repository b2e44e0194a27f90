/* Positional arguments, which a dialect's request may have. Safe on any thread.
 *
 * Until they get their names, the body is an array of them, or {"args": […], "kwargs": {…}} if the
 * request has named arguments too. A handler whose operation has no `params` sees that form. */
#ifndef ENDPOINTS_RPC_SERVER_POSITIONAL_H
#define ENDPOINTS_RPC_SERVER_POSITIONAL_H

#include "endpoints/rpc/server/param_schema.h"

/* Adds `positional`, which may be NULL, to the named arguments in the body of the unsealed
 * `request`. Sets `has_both_kinds` if there are some of each. */
bool positional_add(warren_message *request, json_t *positional, bool *has_both_kinds,
                    warren_error *error);

/* Replaces `*request` by one whose body is an object, if its body is other JSON or has both kinds.
 * A body that is neither an array nor an object is one argument. The error is a 400. */
bool positional_name(warren_message **request, bool has_both_kinds, const struct params *params,
                     warren_error *error);

#endif
