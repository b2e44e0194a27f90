/* Makes messages from what the user typed or a command printed. Any thread. */
#ifndef CLI_BODY_H
#define CLI_BODY_H

#include "flag.h"

#include <warren/message.h>

/* A node's default limit, known here so that endless input is refused before it fills memory. */
enum { MAX_BODY_SIZE = 16 << 20 };

#define HEADER_FLAG(pairs)                                                                         \
    { "header", "KEY=VALUE", flag_pair, pairs, "Adds a header. May be repeated.", .letter = 'H' }

/* Each of these is new, or NULL once it has said why. The text goes out as it is, less a BOM. */

/* From JSON text that starts on the line `number` of the input. */
warren_message *body_from_line(const char *text, size_t size, uint64_t number);

/* From JSON text, from standard input if `operand` is "-", or empty if it is NULL. */
warren_message *body_from_operand(const char *operand);

void body_add_headers(warren_message *message, const struct pairs *headers);

/* The size of the byte order mark that `text` starts with, or 0. */
size_t body_mark_size(const char *text, size_t size);

bool body_is_json(const void *data, size_t size);

/* JSON, plain text or a stream of bytes. Static. */
const char *body_content_type(const void *data, size_t size);

#endif
