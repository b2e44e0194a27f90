/* An event's routing key, ORIGIN_TYPE.ORIGIN.TYPE_PATH.~.SUB_TYPE_PATH, and the binding that a
 * filter stands for. The broker does all the matching. No state; any thread. */
#ifndef ENDPOINTS_PUBSUB_EVENT_KEY_H
#define ENDPOINTS_PUBSUB_EVENT_KEY_H

#include "core/text.h"

#include <warren/event.h>

/* What event_binding_format makes of a filter that leaves everything out. */
#define EVERY_EVENT_BINDING "*.*.#.~.#"

/* None is NULL: a value that is absent is empty. */
struct event_names {
    const char *origin_type;
    const char *origin;
    const char *type;
    const char *sub_type;
};

/* Checks a value that may be empty. `what` reads like "origin type". */
bool event_value_check(const char *value, const char *what, warren_error *error);

bool event_key_format(char key[NAME_SIZE], const struct event_names *names, warren_error *error);
bool event_binding_format(char binding[NAME_SIZE], const warren_event_filter *filter,
                          warren_error *error);

/* Free the result with free(). Returns NULL if out of memory. A key of any other form is read as a
 * type alone. */
struct event_names *event_key_parse(const char *key);

#endif
