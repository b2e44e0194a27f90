/* The dialect plain, against a caller that is written as in RabbitMQ's tutorial or with Spring. */
#include "core/text.h"
#include "support/shortcuts.h"

#include <string.h>

static warren_error error;
static warren_node *node;
static warren_process *process;
static warren_publisher *requests;
static char service[NAME_SIZE];

static void twice(warren_request *request, void *state) {
    warren_reply_json(request, json_integer(2 * warren_param_integer(request, "n")));
}

static void echo(warren_request *request, void *state) {
    warren_reply(request, warren_message_from_body(warren_request_message(request)));
}

static void serve(int transport, const warren_operation *operations) {
    node = rig_node(transport, NULL);
    process = rig_process(node, "worker");
    text_format(service, sizeof service, "%s.rpc_queue", test_space());
    const warren_rpc_server_options options = {.dialect = warren_plain_dialect()};
    assert_ok(warren_rpc_server_open(process, service, operations, &options, &error), &error);
    const warren_publisher_options to_queue = {
        .queue = warren_queue_open(node, WARREN_FOREIGN_QUEUE, service, NULL, &error)};
    requests = warren_publisher_open(process, NULL, &to_queue, &error);
}

static void send_request(const char *body, warren_property id, const char *reply_to) {
    warren_message *request = warren_message_from_bytes(body, strlen(body), NULL);
    warren_message_set_property(request, id, "first");
    warren_message_set_property(request, WARREN_PROPERTY_REPLY_TO, reply_to);
    assert_ok(warren_publish(requests, NULL, request, NULL, &error), &error);
}

static void expect_reply(warren_subscriber *replies, const char *words) {
    warren_delivery *delivery = warren_pull(replies, PATIENCE_MS, &error);
    assert_ok(delivery, &error);
    const warren_message *reply = warren_delivery_message(delivery);
    ck_assert_str_eq(warren_message_property(reply, WARREN_PROPERTY_CORRELATION_ID), "first");
    ck_assert_msg(strstr(warren_message_data(reply), words), "%s",
                  (const char *)warren_message_data(reply));
    warren_ack(delivery);
}

static warren_subscriber *pull_from(const warren_queue *queue, const char *pattern) {
    return warren_subscriber_open(process, pattern, NULL,
                                  &(warren_subscriber_options){.queue = queue}, &error);
}

START_TEST(the_only_operation_takes_a_bare_number) {
    serve(_i, (warren_operation[]){{"twice", "n:integer", twice}, {0}});
    const warren_queue *queue = plain_queue(node, "replies", NULL);
    warren_subscriber *replies = pull_from(queue, NULL);
    send_request("30", WARREN_PROPERTY_CORRELATION_ID, warren_queue_name(queue));
    expect_reply(replies, "60");
    send_request("thirty", WARREN_PROPERTY_CORRELATION_ID, warren_queue_name(queue));
    expect_reply(replies, "\"code\":400");
    warren_node_close(node);
}

START_TEST(with_several_operations_a_request_must_name_one) {
    serve(_i, (warren_operation[]){{"twice", "n:integer", twice}, {"echo", NULL, echo}, {0}});
    const warren_rpc_client_options options = {.dialect = warren_plain_dialect()};
    warren_rpc_client *client = warren_rpc_client_open(process, service, &options, &error);
    ck_assert(!warren_call(client, NULL, NULL, NULL, &error));
    assert_error(&error, WARREN_FAILED, "names no operation");
    static const char bytes[] = {'\0', '\n', '\x80'};
    warren_message *result = warren_call(
        client, "echo", warren_message_from_bytes(bytes, sizeof bytes, NULL), NULL, &error);
    ck_assert_uint_eq(warren_message_size(result), sizeof bytes);
    ck_assert_mem_eq(warren_message_data(result), bytes, sizeof bytes);
    warren_message_release(result);
    warren_node_close(node);
}

START_TEST(springs_addresses_and_its_message_id_are_understood) {
    serve(_i, (warren_operation[]){{"echo", NULL, echo}, {0}});
    warren_subscriber *replies = pull_from(NULL, "answers.*");
    char address[NAME_SIZE];
    text_format(address, sizeof address, "%s/answers.a", test_space());
    send_request("one", WARREN_PROPERTY_MESSAGE_ID, address);
    expect_reply(replies, "one");
    text_format(address, sizeof address, "topic://%s/answers.b", test_space());
    send_request("two", WARREN_PROPERTY_CORRELATION_ID, address);
    expect_reply(replies, "two");
    warren_node_close(node);
}

START_TEST(a_reply_queue_may_have_a_slash_in_its_name) {
    serve(_i, (warren_operation[]){{"echo", NULL, echo}, {0}});
    const warren_queue *queue = plain_queue(node, "replies/1", NULL);
    warren_subscriber *replies = pull_from(queue, NULL);
    for (int i = 0; i < 3; i++)
        send_request("hello", WARREN_PROPERTY_CORRELATION_ID, warren_queue_name(queue));
    for (int i = 0; i < 3; i++)
        expect_reply(replies, "hello");
    warren_node_close(node);
}

START_TEST(a_server_takes_a_queue_as_it_is_and_a_client_can_create_one) {
    node = rig_node(_i, NULL);
    process = rig_process(node, "worker");
    text_format(service, sizeof service, "%s.rpc_queue", test_space());
    const warren_queue_options settings = {.create = true, .max_messages = 9};
    const warren_rpc_client_options options = {
        .queue = warren_queue_open(node, WARREN_FOREIGN_QUEUE, service, &settings, &error),
        .dialect = warren_plain_dialect()};
    warren_rpc_client *client = warren_rpc_client_open(process, NULL, &options, &error);
    struct outcome outcome = {0};
    ck_assert(warren_call_async(client, NULL, warren_message_from_text("21"), NULL, record_outcome,
                                &outcome, &error));
    assert_eventually(rig_queue_length(node, "rpc_queue") == 1);
    assert_ok(warren_rpc_server_open(
                  process, service, (warren_operation[]){{"twice", "n:integer", twice}, {0}},
                  &(warren_rpc_server_options){.dialect = options.dialect}, &error),
              &error);
    expect_result(&outcome, "42");
    warren_node_close(node);
}

static void answer_with_a_part(warren_delivery *delivery, void *state) {
    const warren_message *request = warren_delivery_message(delivery);
    const warren_publisher_options to_caller = {
        .queue = warren_queue_open(node, WARREN_FOREIGN_QUEUE,
                                   warren_message_property(request, WARREN_PROPERTY_REPLY_TO), NULL,
                                   NULL)};
    warren_message *reply = warren_message_from_text("a bolt");
    warren_message_set_property(reply, WARREN_PROPERTY_TYPE, "part");
    warren_message_set_property(reply, WARREN_PROPERTY_CORRELATION_ID,
                                warren_message_property(request, WARREN_PROPERTY_CORRELATION_ID));
    ck_assert(warren_publish(warren_publisher_open(process, NULL, &to_caller, NULL), NULL, reply,
                             NULL, NULL));
}

START_TEST(a_foreign_reply_whose_type_is_part_is_the_result) {
    node = rig_node(_i, NULL);
    process = rig_process(node, "worker");
    const warren_queue *queue = plain_queue(node, "catalogue", NULL);
    subscribe_with(node, NULL, answer_with_a_part, &(warren_subscriber_options){.queue = queue});
    const warren_rpc_client_options options = {
        .timeout_ms = PATIENCE_MS, .queue = queue, .dialect = warren_plain_dialect()};
    warren_rpc_client *client = warren_rpc_client_open(process, NULL, &options, &error);
    ck_assert(!warren_call_json(client, NULL, json_object(), NULL, &error));
    assert_error(&error, WARREN_FAILED, "the result of the call");
    warren_node_close(node);
}

/* The production pass denies the exchange, and the others find it missing. */
START_TEST(a_reply_queue_with_a_slash_may_begin_like_a_forbidden_exchange) {
    serve(_i, (warren_operation[]){{"echo", NULL, echo}, {0}});
    warren_node *caller = rig_node_at(test_admin_url(_i), NULL);
    char name[NAME_SIZE];
    text_format(name, sizeof name, "replies/%s", test_space());
    const warren_subscriber_options options = {
        .queue = warren_queue_open(caller, WARREN_FOREIGN_QUEUE, name,
                                   &(warren_queue_options){.create = true}, &error)};
    warren_subscriber *replies =
        warren_subscriber_open(warren_basic(caller), NULL, NULL, &options, &error);
    send_request("hello", WARREN_PROPERTY_CORRELATION_ID, name);
    expect_reply(replies, "hello");
    warren_node_close(caller);
    warren_node_close(node);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("plain");
    TCase *tests = test_case(suite, "plain");
    add_on_both_transports(tests, the_only_operation_takes_a_bare_number);
    add_on_both_transports(tests, with_several_operations_a_request_must_name_one);
    add_on_both_transports(tests, springs_addresses_and_its_message_id_are_understood);
    add_on_both_transports(tests, a_reply_queue_may_have_a_slash_in_its_name);
    add_on_both_transports(tests, a_server_takes_a_queue_as_it_is_and_a_client_can_create_one);
    add_on_both_transports(tests, a_foreign_reply_whose_type_is_part_is_the_result);
    add_on_both_transports(tests, a_reply_queue_with_a_slash_may_begin_like_a_forbidden_exchange);
    return suite;
}
