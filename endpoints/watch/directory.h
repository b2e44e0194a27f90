/* A node's open servers, and its answer to whoever asks for its report. Any thread, under the
 * watch's lock; the I/O thread answers. */
#ifndef ENDPOINTS_WATCH_DIRECTORY_H
#define ENDPOINTS_WATCH_DIRECTORY_H

#include <sys/queue.h>
#include <warren/rpc.h>

/* The routing key on SPACE.control that asks for reports. */
#define KEY_OF_REPORTS "report"

/* Embedded in the server. Starts as zeros. */
struct listing {
    bool is_listed;
    TAILQ_ENTRY(listing) link;
};

/* Before the server opens: gives it a meter, and has its node answer from now on. */
bool directory_prepare(warren_rpc_server *server, warren_error *error);

/* Neither blocks. A server may be removed more than once. */
void directory_add(warren_rpc_server *server);
void directory_remove(warren_rpc_server *server);

#endif
