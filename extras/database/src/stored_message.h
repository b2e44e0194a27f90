/* A message as the columns of a row. No state. */
#ifndef DATABASE_STORED_MESSAGE_H
#define DATABASE_STORED_MESSAGE_H

#include "driver.h"

#include <warren/message.h>

/* The two JSON objects, in ASCII. Each is NULL if it would be empty. */
struct stored_metadata {
    char *properties;
    char *headers;
};

/* `omitted` are properties that have columns of their own, and ends with NULL. Free `metadata` even
 * if this fails. */
bool stored_metadata_write(struct stored_metadata *metadata, const warren_message *message,
                           const char *const *omitted, warren_error *error);
void stored_metadata_free(struct stored_metadata *metadata);

/* Sets what the two columns hold. They may be NULL, and any program may have written them. */
bool stored_metadata_read(warren_message *message, const struct sql_value *properties,
                          const struct sql_value *headers, warren_error *error);

/* Whether the bytes can be text in a database of any encoding: ASCII, with no zero. */
bool is_plain_text(const char *data, size_t size);

#endif
