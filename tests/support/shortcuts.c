/* Queues, subscribers, calls and handlers in a line each. Any thread. */
#include "support/shortcuts.h"

warren_queue *plain_queue(warren_node *node, const char *name,
                          const warren_queue_options *options) {
    warren_error error = {0};
    warren_queue *queue = warren_queue_open(node, WARREN_PLAIN_QUEUE, name, options, &error);
    assert_ok(queue, &error);
    return queue;
}

warren_queue_stats stats_of(warren_queue *queue) {
    warren_error error = {0};
    warren_queue_stats stats = {0};
    assert_ok(warren_queue_get_stats(queue, &stats, &error), &error);
    return stats;
}

warren_subscriber *subscribe_with(warren_node *node, const char *pattern,
                                  warren_delivery_handler *handler,
                                  const warren_subscriber_options *options) {
    warren_error error = {0};
    warren_subscriber *subscriber =
        warren_subscriber_open(warren_basic(node), pattern, handler, options, &error);
    assert_ok(subscriber, &error);
    return subscriber;
}

void call_into(warren_rpc_client *client, const char *operation, struct outcome *outcome) {
    warren_error error = {0};
    assert_ok(warren_call_async(client, operation, NULL, NULL, record_outcome, outcome, &error),
              &error);
}

void expect_result(struct outcome *outcome, const char *body) {
    tally_await(&outcome->done, 1);
    assert_ok(outcome->error.kind == WARREN_OK, &outcome->error);
    ck_assert_str_eq(outcome->body, body);
}

void keep_request(warren_request *request, void *kept) {
    struct kept_requests *own = kept;
    const long index = tally_count(&own->count);
    ck_assert_int_lt(index, MOST_KEPT);
    warren_request_defer(request);
    own->requests[index] = request;
    tally_add(&own->count);
}

void agree(warren_request *request, void *state) {
    warren_reply_json(request, json_true());
}
