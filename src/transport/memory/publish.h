/* Checks, routes and confirms what a channel publishes. The broker's lock must be held. */
#ifndef TRANSPORT_MEMORY_PUBLISH_H
#define TRANSPORT_MEMORY_PUBLISH_H

#include "transport/memory/session.h"

/* If it returns false, close the channel with `error`. */
bool mem_publish(struct mem_session *session, struct mem_routed_message routed, bool mandatory,
                 warren_error *error);

#endif
