/* A failure as it travels: {"code", "name", "message", "details"} with the type "error". Any
 * thread. */
#ifndef ENDPOINTS_DIALECTS_FAILURE_H
#define ENDPOINTS_DIALECTS_FAILURE_H

#include "core/message.h"

/* New and unsealed. Takes `details`; it and `name` may be NULL. */
warren_message *failure_new(int code, const char *name, const char *text, json_t *details);

warren_message *failure_from_error(const warren_error *error);

bool is_failure(const warren_message *message);

/* Makes the best of whatever a service sent as its failure. */
void failure_to_error(warren_message *failure, warren_error *error);

/* Makes an error about a reply's body a failure: its own kind would say that nothing was sent. */
void failure_blame_reply(warren_error *error);

#endif
