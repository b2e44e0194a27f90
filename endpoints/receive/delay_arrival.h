/* What a listener does with a message that has come through the delay ladder. No state. */
#ifndef ENDPOINTS_RECEIVE_DELAY_ARRIVAL_H
#define ENDPOINTS_RECEIVE_DELAY_ARRIVAL_H

#include "core/headers.h"
#include "core/message.h"

static inline bool delay_has_traces(const warren_message *message) {
    return message->headers && field_find(message->headers, HEADER_DELAY_EXIT);
}

/* Whether it has come straight from the ladder, and has waited in its queue past its expiration. */
bool delay_has_expired(const warren_message *message);

/* Returns a new, sealed message as its sender made it: with its expiration, and without the
 * ladder's headers and x-death entries. If out of memory, that is `message` as it is. */
warren_message *delay_remove_traces(warren_message *message);

#endif
