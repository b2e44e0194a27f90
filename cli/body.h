/* Makes messages from the user's input or a command's output. No state. */
#ifndef CLI_BODY_H
#define CLI_BODY_H

#include "flag.h"

#include <warren/message.h>

/* A node's default limit. The command needs it to refuse endless input before memory fills. */
enum { MAX_BODY_SIZE = 16 << 20 };

#define HEADER_FLAG(pairs)                                                                         \
    { "header", "KEY=VALUE", flag_pair, pairs, "Adds a header. May be repeated.", .letter = 'H' }

/*
 * The next two return a new message, or print an error and return NULL. The body is the text
 * unchanged, except that a byte order mark is removed.
 */

/* `text` is JSON. `number` is its first line's number in the input, for errors. */
warren_message *body_from_line(const char *text, size_t size, uint64_t number);

/* `operand` is JSON text, "-" to read standard input, or NULL for an empty body. */
warren_message *body_from_operand(const char *operand);

void body_add_headers(warren_message *message, const struct pairs *headers);

/* Returns the size of the byte order mark that `text` starts with, or 0. */
size_t body_bom_size(const char *text, size_t size);

bool body_is_json(const void *data, size_t size);

/* Returns a static content type: JSON, plain text or binary. */
const char *body_content_type(const void *data, size_t size);

#endif
