/* Sends the plan's messages, and notes how each call ends. */
#include "combination/producer.h"

#include "combination/history.h"
#include "combination/plan.h"
#include "core/text.h"
#include "support/faults.h"

/* Longer than any wait of the test, so that a lost call is not reported as a timeout. */
enum { CALL_TIMEOUT_MS = 3 * PATIENCE_MS };

/* It has a publisher or a client. */
struct endpoint {
    warren_publisher *publisher;
    warren_rpc_client *client;
};

static struct faults *faults; /* Only so that the queues which the node declares can be listed. */
static warren_node *node;
static struct endpoint trusted, without_key;

static struct endpoint open_endpoint(warren_process *process, bool is_numbered) {
    warren_error error = {0};
    struct endpoint endpoint = {0};
    warren_queue *queue = plan_queue(node);
    assert_ok(warren_process_start(process, &error), &error);
    if (is_kind(SERVER)) {
        const warren_rpc_client_options options = {
            .timeout_ms = CALL_TIMEOUT_MS, .packed = has(PACKED), .queue = queue};
        endpoint.client = warren_rpc_client_open(process, NULL, &options, &error);
    } else {
        const warren_publisher_options options = {
            .queue = queue, .ordered = is_numbered, .packed = has(PACKED)};
        endpoint.publisher = warren_publisher_open(process, NULL, &options, &error);
    }
    assert_ok(endpoint.client || endpoint.publisher, &error);
    return endpoint;
}

void producer_open(void) {
    faults = faults_open(plan.transport);
    node = rig_node_at(faults_url(faults), NULL);
    trusted = open_endpoint(plan_process(node, "sender"), has(ORDERED));
    if (has(SIGNED))
        without_key = open_endpoint(rig_idle_process(node, "unsigned"), false);
}

void producer_close(void) {
    warren_node_close(node);
    faults_close(faults);
}

static void note_end(warren_message *result, const warren_error *error, void *number) {
    struct history_event event = {CALL_ENDED, .number = (int)(intptr_t)number};
    if (error) {
        event.code = error->code;
        text_format(event.text, sizeof event.text, "%s: %s", error->name, error->message);
    } else {
        event.answered = (int)json_integer_value(warren_message_json(result, NULL));
    }
    history_add(event);
}

static void call(warren_rpc_client *client, int first, int last) {
    const warren_call_options retried = {
        .idempotent = true, .attempts = ATTEMPTS, .retry_delay_ms = 1};
    warren_error error = {0};
    for (int number = first; number <= last; number++) {
        const enum action action = plan.messages[number].action;
        const bool retries = action == DO_RETRY_ONCE || action == DO_RETRY_ALWAYS;
        assert_ok(warren_call_async(client, "work", plan_message(number), retries ? &retried : NULL,
                                    note_end, (void *)(intptr_t)number, &error),
                  &error);
    }
}

static void publish(warren_publisher *publisher, int first, int last) {
    warren_error error = {0};
    for (int number = first; number <= last; number++)
        assert_ok(warren_publish(publisher, NULL, plan_message(number), NULL, &error), &error);
    assert_ok(warren_publisher_flush(publisher, &error), &error);
}

void producer_send(int first, int last) {
    const struct endpoint *endpoint = is_unsigned(first) ? &without_key : &trusted;
    if (endpoint->client)
        call(endpoint->client, first, last);
    else
        publish(endpoint->publisher, first, last);
    for (int number = first; number <= last; number++)
        history_add((struct history_event){SENT, .number = number});
}
