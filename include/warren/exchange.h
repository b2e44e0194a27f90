/* Handles for exchanges. Use one to declare or delete an exchange, or pass it in an endpoint's
 * options instead of a name.
 *
 * Opening a handle does not contact the broker. The functions that do contact it wait for its
 * answer, up to the node's timeout. An endpoint copies what it needs, so you may close the handle
 * before the endpoint. While a handle is open, Warren restores what was declared and bound through
 * it after each reconnect. */
#ifndef WARREN_EXCHANGE_H
#define WARREN_EXCHANGE_H

#include <jansson.h>
#include <warren/node.h>

WARREN_BEGIN_API

/* A handle on one exchange at the broker. */
typedef struct warren_exchange warren_exchange;

typedef enum warren_exchange_kind {
    WARREN_TOPIC_SPACE,      /* The topics of a space: NAME. NULL means the node's space. */
    WARREN_EVENT_SPACE,      /* The events of a space: NAME.events. */
    WARREN_POINT,            /* An exchange point for streams: SPACE.xp.NAME. NULL means "data". */
    WARREN_FOREIGN_EXCHANGE, /* Another application's, of any type: NAME. It must exist. "" is the
                                default exchange. */
} warren_exchange_kind;

/* Returns a new handle on the exchange that `kind` and `name` identify. */
warren_exchange *warren_exchange_open(warren_node *node, warren_exchange_kind kind,
                                      const char *name, warren_error *error);

/* Every program that declares an exchange must use the same settings. Different ones fail with
 * WARREN_CONFLICT, and the error names the setting that differs. */
typedef struct warren_exchange_options {
    /* "topic" (the default), "direct", "fanout", "headers", or a plugin's, which starts with "x-".
     */
    const char *type;
    /* Any arguments, as an object, such as {"alternate-exchange": "unrouted"}. Warren copies it. */
    const json_t *arguments;
    bool transient;   /* Not durable: a broker's restart may delete it. */
    bool auto_delete; /* The broker deletes it when its last binding is removed. */
    bool internal;    /* It takes messages only from other exchanges. */
    bool existing; /* If it exists, uses it as it is. The settings apply only if it is missing. */
    WARREN_RESERVED;
} warren_exchange_options;

/* Returns a new handle on the exchange whose whole name is `name`. Whatever uses the handle
 * declares the exchange first, so a program can start before the exchange's owner. */
warren_exchange *warren_exchange_define(warren_node *node, const char *name,
                                        const warren_exchange_options *options,
                                        warren_error *error);

/* Frees the handle. The exchange stays at the broker. */
void warren_exchange_close(warren_exchange *exchange);

/* Returns the exchange's full name at the broker (borrowed). */
const char *warren_exchange_name(const warren_exchange *exchange);

/* Creates the exchange if it does not exist. For a foreign one, only checks that it exists. */
bool warren_exchange_declare(warren_exchange *exchange, warren_error *error);

/* Add or remove a binding, which routes the messages of `source` that match to `destination`.
 * Binding declares both exchanges, and `destination` is the handle that restores it. `pattern` and
 * `arguments`, which they take, are as for warren_queue_bind_with. */
bool warren_exchange_bind(warren_exchange *destination, const warren_exchange *source,
                          const char *pattern, json_t *arguments, warren_error *error);
bool warren_exchange_unbind(warren_exchange *destination, const warren_exchange *source,
                            const char *pattern, json_t *arguments, warren_error *error);

/* Deletes the exchange and its bindings at the broker. You must still close the handle. */
bool warren_exchange_delete(warren_exchange *exchange, warren_error *error);

WARREN_END_API

#endif
