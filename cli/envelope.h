/* Formats a message and its metadata as one line of JSON. No state. */
#ifndef CLI_ENVELOPE_H
#define CLI_ENVELOPE_H

#include <stdio.h>
#include <warren/message.h>

/* `envelope` is an object with the line's first members, and gains others. A failed write is left
 * for the caller to find. On any other failure, it prints an error and returns false. */
bool envelope_print(FILE *stream, warren_message *message, json_t *envelope);

/* Returns that line as a new message, or prints an error and returns NULL. Takes `metadata`. */
warren_message *envelope_of(warren_message *message, json_t *metadata);

#endif
