/* The wire form of a failure: {"code", "name", "message", "details"}, with the type "error". Safe
 * on any thread. */
#ifndef ENDPOINTS_DIALECTS_FAILURE_H
#define ENDPOINTS_DIALECTS_FAILURE_H

#include "core/message.h"

/* Returns a new, unsealed message. Takes `details`. It and `name` may be NULL. */
warren_message *failure_new(int code, const char *name, const char *text, json_t *details);

warren_message *failure_from_error(const warren_error *error);

bool is_failure(const warren_message *message);

/* Makes an unsealed reply a failure, or a result. Its body stays as it is. */
void failure_mark(warren_message *reply, bool has_failed);

/* Decodes a failure. Accepts any body, and uses defaults for the fields that are missing. */
void failure_to_error(warren_message *failure, warren_error *error);

/* Turns an error about a reply's body into a "bad_reply" failure. Its original kind would tell the
 * caller that the request was never sent. */
void failure_blame_reply(warren_error *error);

#endif
