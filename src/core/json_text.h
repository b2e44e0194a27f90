/* Parses JSON text as other programs write it. Safe on any thread. */
#ifndef CORE_JSON_TEXT_H
#define CORE_JSON_TEXT_H

#include <jansson.h>
#include <warren/error.h>

/* Returns a new value, which may hold placeholders: see json_placeholder.h. The text is UTF-8. It
 * may start with a byte order mark, and end with zero bytes. */
json_t *json_text_parse(const char *text, size_t size, warren_error *error);

/* The same for text that is labelled with a character set. */
json_t *json_text_parse_in(const char *charset, const char *text, size_t size, warren_error *error);

#endif
