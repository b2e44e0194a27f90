/* Network faults on demand, for tests of mem://. An injector acts on the connections of one user:
 * those to mem://USER@NAME. Any thread; the broker's lock guards it. Each call has taken effect at
 * the broker when it returns, and the connection's loop learns of it on its next turn. */
#ifndef TRANSPORT_MEMORY_FAULT_INJECTOR_H
#define TRANSPORT_MEMORY_FAULT_INJECTOR_H

#include "transport/memory/peer.h"

struct mem_fault_injector;

/* Keeps the broker of that name alive until it is closed. NULL without memory. */
struct mem_fault_injector *mem_fault_injector_open(const char *broker_name, const char *user);
void mem_fault_injector_close(struct mem_fault_injector *injector);

/* Ends the user's connections, and drops what was on its way in either direction. */
void mem_inject_cut(struct mem_fault_injector *injector);

/* The same for the client. The broker keeps the connections' consumers, unacknowledged deliveries
 * and exclusive queues until mem_notice_cuts. False without memory. */
bool mem_inject_unnoticed_cut(struct mem_fault_injector *injector);
void mem_notice_cuts(struct mem_fault_injector *injector);

/* Ends the connections of every user, and drops what RabbitMQ does not keep on disk: queues and
 * exchanges that are not durable, and a classic queue's messages that are not persistent. */
void mem_inject_restart(struct mem_fault_injector *injector);

/* While it refuses, the user's new connections fail. Those that exist go on. */
void mem_inject_refusal(struct mem_fault_injector *injector, bool refuse);

/* For a peer that is joining, under the broker's lock. */
bool mem_is_refused(const struct mem_peer *peer);

/* New: an array of the names of all the broker's queues. NULL without memory. */
json_t *mem_list_queues(const char *broker_name);

/* The messages in all its queues, unacknowledged ones included. SIZE_MAX without memory. */
size_t mem_count_messages(const char *broker_name);

#endif
