/* A short name for a queue or for a message in it, the same in every program. No state. */
#ifndef ENDPOINTS_RECEIVE_DIGEST_H
#define ENDPOINTS_RECEIVE_DIGEST_H

#include "endpoints/receive/delivery.h"

enum { DIGEST_TEXT_SIZE = 16 + 1 };

/* Hexadecimal. `delivery` may be NULL. False without memory. */
bool digest_text(char text[DIGEST_TEXT_SIZE], const char *queue, const struct delivery *delivery);

#endif
