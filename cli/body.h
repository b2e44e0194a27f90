/* Makes messages from the user's input or a command's output. The main thread sets the flags. */
#ifndef CLI_BODY_H
#define CLI_BODY_H

#include "flag.h"

#include <warren/message.h>

/* A node's default limit. The command needs it to refuse endless input before memory fills. */
enum { MAX_BODY_SIZE = 16 << 20 };

/* Without either of these, the input must be JSON. */
extern bool body_is_text;      /* It is text/plain. Only a whole input may be binary instead. */
extern bool body_is_untouched; /* It is any bytes, and a byte order mark stays. */

extern bool body_has_text_flag; /* The command has TEXT_FLAG, so an error may suggest it. */

/* clang-format off */
#define TEXT_FLAG                                                                                  \
    {"text", NULL, flag_switch, &body_is_text, "Sends text, which need not be JSON."}
/* clang-format on */

/*
 * The next two return a new message, or print an error and return NULL. The body is the text
 * unchanged, except that a byte order mark is removed.
 */

/* `number` is the line's number in the input, for errors. */
warren_message *body_from_line(const char *text, size_t size, uint64_t number);

/* `operand` is the body, "-" to read standard input, or NULL for an empty body. */
warren_message *body_from_operand(const char *operand);

/* Returns the size of the byte order mark that `text` starts with, or 0. */
size_t body_bom_size(const char *text, size_t size);

bool body_is_json(const void *data, size_t size);
bool body_is_utf8(const char *data, size_t size);

/* Returns a static content type: JSON, plain text or binary. */
const char *body_content_type(const void *data, size_t size);

#endif
