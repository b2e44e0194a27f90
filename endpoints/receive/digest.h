/* A short name for a queue or for a message in it, the same in every program. No state. */
#ifndef ENDPOINTS_RECEIVE_DIGEST_H
#define ENDPOINTS_RECEIVE_DIGEST_H

#include "core/message.h"

enum { DIGEST_TEXT_SIZE = 16 + 1 };

/* Hexadecimal. `message` may be NULL, and `part` is its place in a pack. False without memory. */
bool digest_text(char text[DIGEST_TEXT_SIZE], const char *queue, const warren_message *message,
                 uint16_t part);

#endif
