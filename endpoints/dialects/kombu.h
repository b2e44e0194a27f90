/* What Celery and Nameko share, because both send with the library kombu. Like them, it uses only
 * the public headers. Safe on any thread. */
#ifndef ENDPOINTS_DIALECTS_KOMBU_H
#define ENDPOINTS_DIALECTS_KOMBU_H

#include <warren/dialect.h>

/* For warren_dialect's member. */
bool kombu_is_compressed(const warren_message *message, void *state);

/* Returns the body (borrowed), or NULL. `framework` is for the error message. */
json_t *kombu_read_body(warren_message *message, const char *framework, warren_error *error);

/* Gives a call kombu's defaults, and returns its arguments as a new {"args": […], "kwargs": {…}}.
 */
json_t *kombu_prepare_call(const warren_translation *call, warren_error *error);

#endif
