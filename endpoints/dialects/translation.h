/* Runs a dialect's functions for a client or a server. Safe on any thread. */
#ifndef ENDPOINTS_DIALECTS_TRANSLATION_H
#define ENDPOINTS_DIALECTS_TRANSLATION_H

#include "transport/transport.h"

#include <warren/dialect.h>

/* An endpoint's own copy of its dialect. All zeros stand for Warren's convention. */
struct dialect {
    warren_dialect functions;
    char name[WARREN_ERROR_NAME_SIZE];
};

static inline bool dialect_is_set(const struct dialect *dialect) {
    return dialect->name[0] != '\0';
}

/* `given` may be NULL. */
bool dialect_copy(struct dialect *dialect, const warren_dialect *given, warren_error *error);

bool dialect_locate(const struct dialect *dialect, const char *service,
                    warren_service_location *location, warren_error *error);

/* Fails with a message that says that the dialect cannot carry `what`. */
bool dialect_refuse(const struct dialect *dialect, const char *what, warren_error *error);

/* `message` is unsealed, and borrowed. */
void translation_init(warren_translation *translation, const struct dialect *dialect,
                      const char *service, warren_message *message, struct route route);

/* Calls `translator`, which may be NULL, and puts the body that it gives into the message. The
 * caller must release `positional`, even after a failure. */
bool translation_run(warren_translation *translation, const struct dialect *dialect,
                     warren_translator *translator, warren_error *error);

/* Like translation_run, for a message that is about to be sent. The message keeps its route. */
bool translation_encode(warren_translation *translation, const struct dialect *dialect,
                        warren_translator *translator, warren_error *error);

/* Takes `body`, and makes it that of an unsealed message. */
bool message_replace_json(warren_message *message, json_t *body, warren_error *error);

/* Stores in an unsealed message the route that it must take. */
bool message_set_route(warren_message *message, struct route route);

/* Returns the stored route, which lives as long as the message, or else `usual`. */
struct route message_route(const warren_message *message, struct route usual);

#endif
