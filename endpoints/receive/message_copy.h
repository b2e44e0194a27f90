/* The copy that takes a message's place in a retry, the dead letters or a replay. No state. */
#ifndef ENDPOINTS_RECEIVE_MESSAGE_COPY_H
#define ENDPOINTS_RECEIVE_MESSAGE_COPY_H

#include "transport/transport.h"

/* New and unsealed: the message as it came by `route`, less what would send it astray. */
warren_message *copy_for_queue(warren_message *message, struct route route);

/* The same for the queue that it came from. It stays a dead letter if it is one, and can expire. */
warren_message *copy_for_return(const struct arrival *arrival);

/* Whether a listener would still accept its headers, with those that a retry adds. */
bool has_room_for_retry(const warren_message *message);

/* Whether a copy may differ from its original in that header. */
bool copy_changes_header(const char *name);

#endif
