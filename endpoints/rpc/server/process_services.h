/* The servers of one process, and the queue through which callers reach them by the process's id.
 * Any thread. Basic servers have no process, so for them all of this does nothing. */
#ifndef ENDPOINTS_RPC_SERVER_PROCESS_SERVICES_H
#define ENDPOINTS_RPC_SERVER_PROCESS_SERVICES_H

#include "endpoints/rpc/server/server.h"

/* Opens the process's queue, unless it is open. It stays so until the process closes. */
bool process_services_open(warren_process *process, warren_error *error);

/* After process_services_open. A request to the id goes to the first server with its operation. */
void process_services_add(warren_rpc_server *server);
void process_services_remove(warren_rpc_server *server);

/* Shows `visit` the listener of each open server, with the lock held. */
void process_services_visit(const warren_process *process,
                            void (*visit)(const warren_listener *listener, void *state),
                            void *state);

#endif
