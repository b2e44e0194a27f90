/* An exchange as a handle that can be worked on, and that endpoints accept in their options in
 * place of a name. Opening one says nothing to the broker; every other function asks it and waits,
 * within the node's timeout. An endpoint copies what it needs, so the handle may close first.
 *
 * While a handle is open, what was declared and bound through it is restored after a reconnect. */
#ifndef WARREN_EXCHANGE_H
#define WARREN_EXCHANGE_H

#include <warren/node.h>

WARREN_BEGIN_API

/* A handle on one exchange at the broker. */
typedef struct warren_exchange warren_exchange;

typedef enum warren_exchange_kind {
    WARREN_TOPIC_SPACE,      /* The topics of a space: NAME. NULL is the node's space. */
    WARREN_EVENT_SPACE,      /* The events of a space: NAME.events. */
    WARREN_POINT,            /* An exchange point, for streams: SPACE.xp.NAME. NULL is "data". */
    WARREN_FOREIGN_EXCHANGE, /* Someone else's, of any type: NAME. It must exist. */
} warren_exchange_kind;

/* New: a handle on the exchange that `kind` and `name` stand for. */
warren_exchange *warren_exchange_open(warren_node *node, warren_exchange_kind kind,
                                      const char *name, warren_error *error);

/* Frees the handle. The exchange stays. */
void warren_exchange_close(warren_exchange *exchange);

/* Its name at the broker. Borrowed. */
const char *warren_exchange_name(const warren_exchange *exchange);

/* Creates it unless it exists. A foreign one is only checked. */
bool warren_exchange_declare(warren_exchange *exchange, warren_error *error);

/* Deletes it at the broker, with its bindings. The handle stays yours to close. */
bool warren_exchange_delete(warren_exchange *exchange, warren_error *error);

WARREN_END_API

#endif
