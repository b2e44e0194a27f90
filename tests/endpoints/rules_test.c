/* The rules that api.h states for every function: reserved room, timeouts of 0, returned futures,
 * and where a fault goes when there is no error to fill in. */
#include "support/numbers.h"
#include "tasks/tasks.h"

#define LAST_RESERVED(type) (sizeof((type *)NULL)->reserved / sizeof(uint64_t) - 1)
#define NEWER(type, ...) (&(type){.reserved[LAST_RESERVED(type)] = 1, __VA_ARGS__})
#define assert_refused(result, words)                                                              \
    do {                                                                                           \
        error = (warren_error){0};                                                                 \
        ck_assert_msg(!(result), "accepted: %s", #result);                                         \
        assert_error(&error, WARREN_INVALID, words);                                               \
    } while (0)
#define assert_too_new(result) assert_refused(result, "does not have")

#define NO_SUCH_VALUE 99

static warren_node *node;
static warren_process *process;
static warren_error error;

static void open_node(void) {
    node = rig_node(ON_MEMORY, NULL);
    process = rig_process(node, "ruled");
}

static void close_node(void) {
    warren_node_close(node);
}

static void reply_twice(warren_request *request, void *returned) {
    ck_assert(warren_reply(request, warren_message_from_text("first")));
    ck_assert(!warren_reply(request, warren_message_from_text("second")));
    tally_add(returned);
}

static void settle_twice(warren_delivery *delivery, void *returned) {
    ck_assert(warren_ack(delivery));
    ck_assert(!warren_reject(delivery, "too late"));
    tally_add(returned);
}

static void settle_once(warren_delivery *delivery, void *returned) {
    ck_assert(warren_ack(delivery));
    tally_add(returned);
}

static const warren_operation operations[] = {{.name = "twice", .handler = reply_twice}, {0}};

/* ---- What only a later release could know ---- */

static void never_mailed(warren_message *message, warren_future *reply, void *state) {
    ck_abort();
}

static void never_ordered(warren_message *message, void *state) {
    ck_abort();
}

static bool never_intercepts(const warren_envelope *envelope, void *state, warren_error *refusal) {
    ck_abort();
}

static warren_message *never_runs(void *state, warren_error *failure) {
    ck_abort();
}

START_TEST(nodes_and_processes_refuse_a_field_that_they_do_not_know) {
    const warren_signing_key keys[] = {{.id = "a", .secret = "0123456789abcdef0123456789abcdef"},
                                       {0}};
    const warren_signing_key newer_keys[] = {
        *NEWER(warren_signing_key, .id = "a", .secret = keys[0].secret), {0}};
    const warren_role_rule rules[] = {*NEWER(warren_role_rule, .operation = "a", .roles = "b"),
                                      {0}};
    assert_too_new(warren_node_open("mem://a", NEWER(warren_node_options), &error));
    assert_too_new(warren_process_open(node, "a", NEWER(warren_process_options), &error));
    assert_too_new(warren_conversation_new(NEWER(warren_conversation_options), &error));
    assert_too_new(warren_monitor_open(node, NEWER(warren_monitor_options), &error));
    assert_too_new(warren_discover(node, NEWER(warren_discovery_options), &error));
    assert_too_new(warren_trace(node, NEWER(warren_trace_options), &error));
    assert_too_new(warren_sign_with(process, newer_keys, NULL, &error));
    assert_too_new(warren_sign_with(process, keys, NEWER(warren_signing_options), &error));
    assert_too_new(warren_require_roles(process, rules, &error));
    assert_too_new(
        warren_queue_open(node, WARREN_PLAIN_QUEUE, "a", NEWER(warren_queue_options), &error));
    assert_too_new(
        warren_dead_letters_purge(node, "a", NEWER(warren_dead_letter_options), NULL, &error));
}
END_TEST

START_TEST(dispatch_refuses_a_field_that_it_does_not_know) {
    warren_mailbox *mailbox = warren_mailbox_new(NULL, &error);
    assert_too_new(warren_mailbox_new(NEWER(warren_mailbox_options), &error));
    assert_too_new(warren_receiver_open(process, mailbox, "a", never_mailed,
                                        NEWER(warren_receiver_options), &error));
    assert_too_new(
        warren_ordering_open(process, never_ordered, NEWER(warren_ordering_options), &error));
    assert_too_new(warren_task_new(never_runs, NULL, NEWER(warren_task_options), &error));
    warren_mailbox_release(mailbox);
}
END_TEST

START_TEST(calls_refuse_a_field_that_they_do_not_know) {
    const warren_operation newer[] = {*NEWER(warren_operation, .name = "a", .handler = reply_twice),
                                      {0}};
    const warren_rpc_server_options inside = {.dispatch = *NEWER(warren_dispatch_options)};
    warren_rpc_client *client = rig_client(process, "a");
    assert_too_new(warren_rpc_client_open(process, "a", NEWER(warren_rpc_client_options), &error));
    assert_too_new(warren_call(client, "a", NULL, NEWER(warren_call_options), &error));
    assert_too_new(warren_call_all(client, "a", NULL, NEWER(warren_call_all_options), &error));
    assert_too_new(
        warren_call_stream(client, "a", NULL, NEWER(warren_call_stream_options), &error));
    assert_too_new(warren_rpc_server_open(process, "a", newer, NULL, &error));
    assert_too_new(warren_rpc_server_open(process, "a", operations, &inside, &error));
    assert_too_new(
        warren_rpc_server_open(process, "a", operations, NEWER(warren_rpc_server_options), &error));
}
END_TEST

START_TEST(publishers_refuse_a_field_that_they_do_not_know) {
    warren_publisher *topics = numbers_publisher(node, "a", NULL);
    warren_publisher *events = warren_event_publisher_open(process, NULL, &error);
    const warren_emit_options inside = {.publish = *NEWER(warren_publish_options)};
    assert_too_new(warren_publisher_open(process, "a", NEWER(warren_publisher_options), &error));
    assert_too_new(warren_publish(topics, NULL, NULL, NEWER(warren_publish_options), &error));
    assert_too_new(
        warren_event_publisher_open(process, NEWER(warren_event_publisher_options), &error));
    assert_too_new(warren_emit(events, "a", NULL, NEWER(warren_emit_options), &error));
    assert_too_new(warren_emit(events, "a", NULL, &inside, &error));
    assert_too_new(
        warren_stream_publisher_open(process, "a", NEWER(warren_stream_publisher_options), &error));
    assert_too_new(warren_stream_retain(node, NULL, "a", NEWER(warren_retention), &error));
}
END_TEST

START_TEST(subscribers_refuse_a_field_that_they_do_not_know) {
    const warren_subscriber_options inside = {.retry = *NEWER(warren_retry_options)};
    assert_too_new(
        warren_subscriber_open(process, "a", NULL, NEWER(warren_subscriber_options), &error));
    assert_too_new(warren_subscriber_open(process, "a", NULL, &inside, &error));
    assert_too_new(
        warren_event_subscriber_open(process, NEWER(warren_event_filter), NULL, NULL, &error));
    assert_too_new(warren_stream_subscriber_open(process, "a", NULL,
                                                 NEWER(warren_stream_subscriber_options), &error));
}
END_TEST

START_TEST(a_value_that_an_enum_does_not_have_is_refused) {
    const warren_node_options level = {.log_level = NO_SUCH_VALUE};
    const warren_ordering_options policy = {.policy = NO_SUCH_VALUE};
    const warren_stream_subscriber_options start = {.from = NO_SUCH_VALUE};
    const warren_role_rule audience[] = {{.operation = "a", .allow = NO_SUCH_VALUE}, {0}};
    assert_refused(warren_node_open("mem://a", &level, &error), "level");
    assert_refused(warren_ordering_open(process, never_ordered, &policy, &error), "policy");
    assert_refused(warren_stream_subscriber_open(process, "a", NULL, &start, &error), "start");
    assert_refused(warren_require_roles(process, audience, &error), "allow");
    assert_refused(warren_exchange_open(node, NO_SUCH_VALUE, "a", &error), "kind");
    assert_refused(warren_queue_open(node, NO_SUCH_VALUE, "a", NULL, &error), "kind");
    assert_refused(warren_intercept(process, NO_SUCH_VALUE, never_intercepts, NULL, &error),
                   "direction");
    ck_assert_str_eq(warren_log_level_name(NO_SUCH_VALUE), "unknown");
    ck_assert_str_eq(warren_node_state_name(NO_SUCH_VALUE), "unknown");
    ck_assert_str_eq(warren_endpoint_role_name(NO_SUCH_VALUE), "unknown");
}
END_TEST

START_TEST(json_that_could_not_be_built_is_never_sent) {
    warren_publisher *events = warren_event_publisher_open(process, NULL, &error);
    warren_publisher *stream = warren_stream_publisher_open(process, "a", NULL, &error);
    warren_publisher *topics = numbers_publisher(node, "a", NULL);
    assert_refused(warren_call_json(rig_client(process, "a"), "a", NULL, NULL, &error), "JSON");
    assert_refused(warren_publish_json(topics, NULL, NULL, NULL, &error), "JSON");
    assert_refused(warren_emit_json(events, "a", NULL, NULL, &error), "JSON");
    assert_refused(warren_stream_send_json(stream, NULL, NULL, &error), "JSON");
}
END_TEST

/* ---- Conversations ---- */

START_TEST(all_that_is_sent_in_a_new_conversation_shares_its_id) {
    warren_subscriber *subscriber = numbers_puller(node, "a", NULL);
    warren_process *clerk =
        warren_process_open(node, "clerk", &(warren_process_options){.actor = "ada"}, &error);
    warren_publisher *publisher = warren_publisher_open(clerk, "a", NULL, &error);
    warren_conversation *first = warren_conversation_new(NULL, &error);
    warren_conversation *second = warren_conversation_new(NULL, &error);
    ck_assert_str_ne(warren_conversation_id(first), warren_conversation_id(second));
    /* The last is in none: a process's actor does not make one conversation of all its work. */
    warren_conversation *const sent_in[] = {first, first, second, NULL};
    for (int i = 0; i < 4; i++) {
        const warren_publish_options options = {.conversation = sent_in[i]};
        assert_ok(warren_publish_json(publisher, NULL, json_integer(i), &options, &error), &error);
        warren_delivery *delivery = numbers_pull(subscriber, i);
        ck_assert_pstr_eq(warren_conversation_id(warren_delivery_conversation(delivery)),
                          warren_conversation_id(sent_in[i]));
        warren_ack(delivery);
    }
    warren_conversation_release(first);
    warren_conversation_release(second);
}
END_TEST

/* ---- Waiting ---- */

static warren_message *wait_for_nothing(void *others, warren_error *failure) {
    warren_subscriber *subscriber = numbers_puller(node, "a", NULL);
    warren_future *never = warren_future_new(NULL);
    ck_assert(warren_process_post(process, add_to_tally, others, NULL));
    ck_assert(!warren_future_wait(never, 0, &error));
    assert_error(&error, WARREN_TIMEOUT, "not done");
    ck_assert(!warren_future_wait_all(&never, 1, 0, NULL));
    ck_assert_int_eq(warren_future_wait_first(&never, 1, 0, NULL), -1);
    ck_assert_ptr_null(warren_pull(subscriber, 0, &error));
    assert_error(&error, WARREN_TIMEOUT, "in time");
    ck_assert_int_eq(tally_count(others), 0);
    ck_assert(warren_sleep(0, NULL));
    ck_assert_int_eq(tally_count(others), 1);
    warren_future_release(never);
    return NULL;
}

START_TEST(a_task_does_not_step_aside_for_a_timeout_of_0) {
    struct tally others = {0};
    expect_result(start_task(process, wait_for_nothing, &others), NULL);
}
END_TEST

START_TEST(cancelling_a_returned_future_touches_no_other) {
    warren_subscriber *subscriber = numbers_puller(node, "a", NULL);
    warren_future *kept = warren_subscriber_readable(subscriber, &error);
    warren_future *unwanted = warren_subscriber_readable(subscriber, &error);
    ck_assert(warren_future_cancel(unwanted));
    expect_failure(unwanted, WARREN_CANCELLED, "cancelled");
    numbers_publish(numbers_publisher(node, "a", NULL), NULL, 1, 1);
    expect_result(kept, NULL);
}
END_TEST

/* ---- Replying and settling ---- */

START_TEST(a_second_answer_is_logged_and_the_first_counts) {
    struct tally returned = {0};
    rig_server(process, "echo", operations, &returned);
    expect_result(start_call(rig_client(warren_basic(node), "echo"), "twice", ""), "first");
    tally_await(&returned, 1);
    assert_eventually(rig_logged("answered or settled twice") == 1);
}
END_TEST

START_TEST(a_second_settlement_is_logged_and_a_single_one_is_not) {
    struct tally returned = {0};
    const warren_subscriber_options options = {.state = &returned};
    warren_subscriber_open(process, "once", settle_once, &options, &error);
    assert_ok(warren_subscriber_open(process, "twice", settle_twice, &options, &error), &error);
    numbers_publish(numbers_publisher(node, "once", NULL), NULL, 1, 1);
    tally_await(&returned, 1);
    numbers_publish(numbers_publisher(node, "twice", NULL), NULL, 1, 1);
    tally_await(&returned, 2);
    assert_eventually(rig_logged("\"twice\" was answered or settled twice") == 1);
    ck_assert_int_eq(rig_logged("\"once\""), 0);
    ck_assert_int_eq(rig_logged("too late"), 0);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("rules");
    TCase *tests = test_case(suite, "rules");
    tcase_add_checked_fixture(tests, open_node, close_node);
    tcase_add_test(tests, nodes_and_processes_refuse_a_field_that_they_do_not_know);
    tcase_add_test(tests, dispatch_refuses_a_field_that_it_does_not_know);
    tcase_add_test(tests, calls_refuse_a_field_that_they_do_not_know);
    tcase_add_test(tests, publishers_refuse_a_field_that_they_do_not_know);
    tcase_add_test(tests, subscribers_refuse_a_field_that_they_do_not_know);
    tcase_add_test(tests, a_value_that_an_enum_does_not_have_is_refused);
    tcase_add_test(tests, json_that_could_not_be_built_is_never_sent);
    tcase_add_test(tests, all_that_is_sent_in_a_new_conversation_shares_its_id);
    tcase_add_test(tests, a_task_does_not_step_aside_for_a_timeout_of_0);
    tcase_add_test(tests, cancelling_a_returned_future_touches_no_other);
    tcase_add_test(tests, a_second_answer_is_logged_and_the_first_counts);
    tcase_add_test(tests, a_second_settlement_is_logged_and_a_single_one_is_not);
    return suite;
}
