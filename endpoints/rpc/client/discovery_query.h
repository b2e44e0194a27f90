/* Asking a space's nodes for their reports, and collecting the answers. Any thread but the I/O
 * thread. */
#ifndef ENDPOINTS_RPC_CLIENT_DISCOVERY_QUERY_H
#define ENDPOINTS_RPC_CLIENT_DISCOVERY_QUERY_H

#include <warren/discovery.h>
#include <warren/message.h>

/* Zero it first. */
struct discovery_replies {
    warren_message **messages;
    size_t count;
};

/* Free the answers even if this fails. */
bool discovery_query_run(warren_node *node, const warren_discovery_options *options,
                         struct discovery_replies *answers, warren_error *error);

void discovery_replies_free(struct discovery_replies *answers);

#endif
