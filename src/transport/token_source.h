/*
 * The application's token callback, and the last token that it gave. A node's connections and URLs
 * share one. Any thread may use it, and only token_source_refresh and token_source_close block.
 */
#ifndef TRANSPORT_TOKEN_SOURCE_H
#define TRANSPORT_TOKEN_SOURCE_H

#include "core/clock.h"
#include "transport/credentials.h"

/* The same as warren_token_callback, whose header belongs to a higher layer. */
typedef char *token_callback(void *state, warren_error *error);

struct token_source *token_source_new(token_callback *callback, void *state, warren_error *error);

/* These three accept NULL. */
struct token_source *token_source_ref(struct token_source *source);
void token_source_release(struct token_source *source);
/* No call begins after this. It waits until `deadline` for one that is running. */
void token_source_close(struct token_source *source, instant deadline);

/* Runs the callback, unless its last token is recent. It never runs twice at once. */
bool token_source_refresh(struct token_source *source, warren_error *error);

/* Makes the next refresh run the callback, however recent the last token is. */
void token_source_invalidate(struct token_source *source);

/* Copies the last token, or "" if there has been none. */
void token_source_latest(struct token_source *source, char token[SECRET_SIZE]);

#endif
