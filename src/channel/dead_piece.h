/* A dead letter that is over the broker's max_message_size is kept as several. That happens when
 * the limit was lowered after the message was published. No state. */
#ifndef CHANNEL_DEAD_PIECE_H
#define CHANNEL_DEAD_PIECE_H

#include "core/message.h"

bool is_dead_letter(const warren_message *message);

/* New and sealed: the piece of `letter` that starts at `offset`, a multiple of `piece_size`. It has
 * a fault if out of memory. */
warren_message *dead_piece_new(warren_message *letter, size_t offset, size_t piece_size);

#endif
