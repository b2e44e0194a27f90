/* Queues, subscribers, calls and handlers in a line each. Whatever goes wrong fails the test. Any
 * thread. */
#ifndef SUPPORT_SHORTCUTS_H
#define SUPPORT_SHORTCUTS_H

#include "support/rig.h"

/* New, and closes with the node. `options` may be NULL. */
warren_queue *plain_queue(warren_node *node, const char *name, const warren_queue_options *options);

warren_queue_stats stats_of(warren_queue *queue);

/* A basic subscriber with a handler. */
warren_subscriber *subscribe_with(warren_node *node, const char *pattern,
                                  warren_delivery_handler *handler,
                                  const warren_subscriber_options *options);

/* Starts a call with no arguments, whose result goes to `outcome`. */
void call_into(warren_rpc_client *client, const char *operation, struct outcome *outcome);

/* Waits for it, and demands that it succeeded with this body. */
void expect_result(struct outcome *outcome, const char *body);

/* The state of keep_request: the requests that it has deferred, for the test to answer. */
enum { MOST_KEPT = 16 };
struct kept_requests {
    struct tally count;
    warren_request *requests[MOST_KEPT];
};

void keep_request(warren_request *request, void *kept);

/* Answers with the JSON `true`. */
void agree(warren_request *request, void *state);

#endif
