/* Sends the plan's messages, and notes how each call ends. */
#include "combination/producer.h"

#include "combination/history.h"
#include "combination/messages.h"
#include "combination/plan.h"
#include "combination/topology.h"
#include "core/text.h"
#include "support/faults.h"
#include "work.warren.h"

/* Longer than any wait of the test, so that a lost call is not reported as a timeout. */
enum { CALL_TIMEOUT_MS = 3 * PATIENCE_MS };

/* It has a publisher or a client. */
struct endpoint {
    warren_publisher *publisher;
    warren_rpc_client *client;
};

static struct faults *faults; /* Only so that the queues which the node declares can be listed. */
static warren_node *node;
static struct endpoint trusted, unnumbered, without_key;

static struct endpoint open_endpoint(warren_process *process, bool is_ordered) {
    warren_error error = {0};
    struct endpoint endpoint = {0};
    const warren_exchange *entry = topology_entry(node);
    const warren_queue *queue = entry ? NULL : topology_queue(node);
    assert_ok(warren_process_start(process, &error), &error);
    if (is_kind(SERVER)) {
        const warren_rpc_client_options options = {.timeout_ms = CALL_TIMEOUT_MS,
                                                   .packed = has(PACKED),
                                                   .queue = queue,
                                                   .exchange = entry,
                                                   .dialect = topology_dialect()};
        endpoint.client = warren_rpc_client_open(
            process, entry || options.dialect ? QUEUE_NAME : NULL, &options, &error);
    } else {
        const warren_publisher_options options = {
            .queue = queue, .exchange = entry, .ordered = is_ordered, .packed = has(PACKED)};
        endpoint.publisher = warren_publisher_open(process, NULL, &options, &error);
    }
    assert_ok(endpoint.client || endpoint.publisher, &error);
    return endpoint;
}

void producer_open(void) {
    faults = faults_open(plan.transport);
    node = rig_node_at(faults_url(faults), NULL);
    trusted = open_endpoint(plan_process(node, "sender"), has(ORDERED));
    unnumbered = open_endpoint(plan_process(node, "other"), false);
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
    } else if (has(TYPED)) {
        const Google__Protobuf__Int32Value *answer =
            google__protobuf__int32_value__from_message(result, NULL);
        event.answered = answer ? answer->value : 0;
    } else {
        event.answered = (int)json_integer_value(warren_message_json(result, NULL));
    }
    history_add(event);
}

static void call(warren_rpc_client *client, int first, int last) {
    warren_error error = {0};
    for (int number = first; number <= last; number++) {
        const struct planned_message *planned = &plan.messages[number];
        warren_call_options options = {.key = topology_key(number), .one_way = planned->is_one_way};
        if (!options.one_way &&
            (planned->action == DO_RETRY_ONCE || planned->action == DO_RETRY_ALWAYS)) {
            options.idempotent = true;
            options.attempts = ATTEMPTS;
            options.retry_delay_ms = 1;
        }
        assert_ok(warren_call_async(client, plan_operation(number), messages_make(number), &options,
                                    note_end, (void *)(intptr_t)number, &error),
                  &error);
    }
}

static void publish(warren_publisher *publisher, int first, int last) {
    warren_error error = {0};
    for (int number = first; number <= last; number++) {
        const warren_publish_options options = {.delay_ms = plan.messages[number].delay_ms};
        warren_message *message = messages_make(number);
        if (options.delay_ms)
            history_add((struct history_event){SENDING, .number = number});
        assert_ok(warren_publish(publisher, topology_key(number), message, &options, &error),
                  &error);
    }
    assert_ok(warren_publisher_flush(publisher, &error), &error);
}

void producer_send(int first, int last) {
    const struct endpoint *endpoint = is_numbered(first) ? &trusted : &unnumbered;
    if (is_unsigned(first))
        endpoint = &without_key;
    if (endpoint->client)
        call(endpoint->client, first, last);
    else
        publish(endpoint->publisher, first, last);
    for (int number = first; number <= last; number++)
        history_add((struct history_event){SENT, .number = number});
}
