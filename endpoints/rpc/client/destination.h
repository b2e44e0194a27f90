/* Where a client's requests go, and how its replies come back. It never changes once the client is
 * open. */
#ifndef ENDPOINTS_RPC_CLIENT_DESTINATION_H
#define ENDPOINTS_RPC_CLIENT_DESTINATION_H

#include "transport/command.h"

#include <warren/rpc.h>

struct call;

struct call_destination {
    /* Of the exchange that the requests go through, or of a queue that the client creates. */
    struct command declaration;
    char key[NAME_SIZE];
    const char *reply_key; /* The reply address if that is a routing key, else NULL. */
    bool is_in_space;      /* It is the queue of a service in the node's space. */
};

/* On the opening thread, once the client has its dialect. Sets its names too. */
bool destination_choose(warren_rpc_client *client, const char *service,
                        const warren_rpc_client_options *options, warren_error *error);

/* On the I/O thread: has the queue created first, if the dialect asks for that. */
void destination_prepare_one_way(const struct call *call);

/* Says what is missing, for a request that the broker has returned. */
void destination_explain_return(const struct call *call, warren_error *error);

#endif
