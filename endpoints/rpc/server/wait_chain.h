/* The chain of calls that wait for a request, as its header HEADER_WAITING tells it. Any thread.
 * docs/tasks.md describes the header. It may come from anyone, so it may have any shape. */
#ifndef ENDPOINTS_RPC_SERVER_WAIT_CHAIN_H
#define ENDPOINTS_RPC_SERVER_WAIT_CHAIN_H

#include "dispatch/process.h"

/* What a call adds to the chain. */
struct wait_chain_link {
    const char *service;
    const char *operation;
    warren_process *blocked; /* The process whose control thread waits for it, or NULL. */
    int64_t token;           /* What that process has in `blocked_on` meanwhile. */
};

/* The consumers of one queue that are blocked in a chain. */
struct blocked_workers {
    unsigned count;
    unsigned most_prefetch;
};

/* The chain that waits for the answer to `conversation`, newest link first. NULL if there is none,
 * as for anything but an unanswered request. */
const struct field *wait_chain_behind(warren_conversation *conversation);

const struct field *wait_chain_of(const warren_message *request);

/* Gives `request` a chain of `link` and then `earlier`. A failure is the message's fault. */
void wait_chain_write(warren_message *request, const struct wait_chain_link *link,
                      const struct field *earlier);

bool wait_chain_has_token(const struct field *chain, int64_t token);

struct blocked_workers wait_chain_blocked_workers(const struct field *chain, const char *queue);

/* Fails with WARREN_DEADLOCK, naming the calls from the oldest one that blocks a worker of `queue`
 * or has `token`. */
bool wait_chain_report_deadlock(const struct field *chain, const char *queue, int64_t token,
                                warren_error *error);

#endif
