/* Asking a space's nodes for their reports, and collecting the answers. Any thread but the I/O
 * thread. */
#ifndef ENDPOINTS_RPC_CLIENT_DISCOVERY_QUERY_H
#define ENDPOINTS_RPC_CLIENT_DISCOVERY_QUERY_H

#include <warren/discovery.h>
#include <warren/message.h>

/* Starts as zeros. */
struct answers {
    warren_message **messages;
    size_t count;
};

/* Free the answers even if this fails. */
bool query(warren_node *node, const warren_discovery_options *options, struct answers *answers,
           warren_error *error);

void answers_free(struct answers *answers);

#endif
