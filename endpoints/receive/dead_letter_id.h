/* What tells dead letters apart. Safe on any thread. */
#ifndef ENDPOINTS_RECEIVE_DEAD_LETTER_ID_H
#define ENDPOINTS_RECEIVE_DEAD_LETTER_ID_H

#include "transport/transport.h"

enum { DEAD_LETTER_ID_SIZE = 16 + 1 };

/* Returns the time in nanoseconds since the epoch, but always more than the last result. */
int64_t dead_letter_next_serial(void);

/* A digest of the letter and its first route. It leaves out all that the broker or a copy changes,
 * so it stays the same while the letter is in its queue. False without memory. */
bool dead_letter_id(char id[DEAD_LETTER_ID_SIZE], const warren_message *letter, struct route route);

#endif
