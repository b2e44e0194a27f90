/* Recognises a message when it is delivered again. No state. */
#ifndef ENDPOINTS_RECEIVE_MESSAGE_MATCH_H
#define ENDPOINTS_RECEIVE_MESSAGE_MATCH_H

#include "core/message.h"

/* Whether they differ at most in what a return to the queue changes, by the broker or by a copy. */
bool message_matches(const warren_message *a, const warren_message *b);

#endif
