/* What becomes of the properties and headers of a request and of its reply. */
#include "messages/samples.h"

#include <warren/dead_letters.h>

static struct tally runs;

static void echo(warren_request *request, void *state) {
    warren_reply(request, warren_message_copy(warren_request_message(request)));
}

/* Its argument is a property and a value for the reply. */
static void reply_with(warren_request *request, void *state) {
    const json_t *asked = warren_request_json(request);
    tally_add(&runs);
    warren_reply(request,
                 with(numbered(1), (warren_property)json_integer_value(json_array_get(asked, 0)),
                      json_string_value(json_array_get(asked, 1))));
}

static warren_rpc_client *open_service(int transport, const warren_rpc_client_options *options) {
    static const warren_operation operations[] = {
        {"echo", .handler = echo}, {"with", .handler = reply_with}, {0}};
    node = rig_node_at(note_login(test_url(transport)), NULL);
    rig_server(rig_process(node, "worker"), "s", operations, NULL);
    return warren_rpc_client_open(warren_basic(node), "s", options, &error);
}

static warren_message *ask_for(warren_property property, const char *value) {
    return warren_message_from_json(json_pack("[is]", property, value));
}

START_TEST(a_request_and_its_reply_carry_properties_and_typed_headers) {
    warren_rpc_client *client =
        open_service(_i, &(warren_rpc_client_options){.expire_in_queue = true});
    warren_message *request = with(numbered(1), WARREN_PROPERTY_PRIORITY, "7");
    with(with(request, WARREN_PROPERTY_EXPIRATION, "123456"), WARREN_PROPERTY_DELIVERY_MODE, "2");
    warren_message *reply =
        warren_call(client, "echo", with_header(request, "h", TYPED_HEADER), NULL, &error);
    assert_ok(reply, &error);
    assert_number(reply, WARREN_PROPERTY_PRIORITY, 7);
    assert_number(reply, WARREN_PROPERTY_EXPIRATION, 123456);
    assert_number(reply, WARREN_PROPERTY_DELIVERY_MODE, 2);
    assert_json(warren_message_header_json(reply, "h"), TYPED_HEADER);
    warren_message_release(reply);
}
END_TEST

START_TEST(a_call_and_a_reply_refuse_the_properties_that_they_need) {
    static const struct {
        warren_property property;
        const char *name;
    } taken[] = {{WARREN_PROPERTY_TYPE, "property type"},
                 {WARREN_PROPERTY_REPLY_TO, "property reply_to"},
                 {WARREN_PROPERTY_CORRELATION_ID, "property correlation_id"}};
    warren_rpc_client *client = open_service(_i, NULL);
    for (size_t i = 0; i < 3; i++) {
        ck_assert(
            !warren_call(client, "echo", with(numbered(1), taken[i].property, "x"), NULL, &error));
        assert_error(&error, WARREN_INVALID, taken[i].name);
    }
    for (int i = 0; i < 2; i++) {
        ck_assert(!warren_call(client, "with", ask_for(WARREN_PROPERTY_TYPE, i ? "part" : "error"),
                               NULL, &error));
        assert_error(&error, WARREN_FAILED, "the reply cannot be sent: its type is");
    }
    warren_message *reply =
        warren_call(client, "with", ask_for(WARREN_PROPERTY_CORRELATION_ID, "x"), NULL, &error);
    assert_ok(reply, &error);
    warren_message_release(reply);
}
END_TEST

static warren_rpc_client *mirror;
static warren_publisher *events;

static bool pass_on(const warren_envelope *envelope, void *state, warren_error *refusal) {
    return warren_call_async(mirror, "echo", warren_message_ref(envelope->message), NULL,
                             record_outcome, state, refusal) &&
           warren_publish(publisher, NULL, warren_message_ref(envelope->message), NULL, refusal) &&
           warren_emit(events, "seen", warren_message_ref(envelope->message), NULL, refusal);
}

/* The message of an interceptor can still be changed, but the program has not built it. */
START_TEST(an_interceptor_forwards_a_request_without_its_hop) {
    static const warren_operation operations[] = {{"agree", .handler = agree}, {0}};
    struct outcome mirrored = {0};
    mirror = open_service(_i, NULL);
    warren_process *front = rig_process(node, "front");
    assert_ok(warren_intercept(front, WARREN_INBOUND, pass_on, &mirrored, &error), &error);
    rig_server(front, "front", operations, NULL);
    warren_subscriber *audit = numbers_puller(node, "audit", NULL);
    publisher = numbers_publisher(node, "audit", PUBLISHING(.persistent = true));
    warren_subscriber *observer = warren_event_subscriber_open(
        warren_basic(node), &(warren_event_filter){0}, NULL, NULL, &error);
    events = warren_event_publisher_open(warren_basic(node), NULL, &error);
    warren_message *reply =
        warren_call(rig_client(warren_basic(node), "front"), "agree",
                    with(numbered(1), WARREN_PROPERTY_DELIVERY_MODE, "1"), NULL, &error);
    assert_ok(reply, &error);
    warren_message_release(reply);
    expect_result(&mirrored, "1");
    warren_message *audited = receive(audit);
    assert_number(audited, WARREN_PROPERTY_DELIVERY_MODE, 2);
    warren_message_release(audited);
    warren_message *event = receive(observer);
    ck_assert_str_eq(warren_message_property(event, WARREN_PROPERTY_TYPE), "seen");
    warren_message_release(event);
}
END_TEST

static void fail_once(warren_request *request, void *state) {
    if (tally_add(&runs) == 1)
        warren_reply_failure(request, 500, NULL, NULL, "not yet");
    else
        warren_reply(request, NULL);
}

START_TEST(a_signed_one_way_request_with_an_expiration_can_be_replayed) {
    static const warren_operation operations[] = {{"job", .handler = fail_once}, {0}};
    node = rig_node(_i, NULL);
    warren_process *process = rig_process(node, "signer");
    assert_ok(warren_sign_with(process, keys, NULL, &error), &error);
    rig_server(process, "jobs", operations, NULL);
    warren_message_release(warren_call(rig_client(process, "jobs"), "job",
                                       with(numbered(1), WARREN_PROPERTY_EXPIRATION, "+0600000"),
                                       &(warren_call_options){.one_way = true}, &error));
    await_length("dead.jobs", 1);
    assert_ok(warren_dead_letters_replay(node, "jobs", NULL, NULL, &error), &error);
    tally_await(&runs, 2);
}
END_TEST

START_TEST(a_reply_with_a_wrong_user_id_fails_alone_and_nothing_runs_again) {
    enum { COUNT = 9 };
    warren_rpc_client *client =
        open_service(TRANSPORT, &(warren_rpc_client_options){.packed = HAS_FEATURE});
    warren_future *calls[COUNT];
    hold_io(node);
    for (int i = 0; i < COUNT; i++)
        calls[i] = warren_call_future(
            client, "with",
            ask_for(WARREN_PROPERTY_USER_ID, i == COUNT / 2 ? "someone else" : login), NULL,
            &error);
    release_io();
    for (int i = 0; i < COUNT; i++) {
        const bool has_result = warren_future_wait(calls[i], PATIENCE_MS, &error);
        ck_assert_msg(has_result == (i != COUNT / 2), "%d: %s", i, error.message);
        if (!has_result)
            assert_error(&error, WARREN_FAILED, "user_id");
        warren_future_release(calls[i]);
    }
    ck_assert_int_eq(tally_count(&runs), COUNT);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("calls");
    TCase *tests = test_case(suite, "calls");
    tcase_add_checked_fixture(tests, NULL, close_node);
    add_on_both_transports(tests, a_request_and_its_reply_carry_properties_and_typed_headers);
    add_on_both_transports(tests, a_call_and_a_reply_refuse_the_properties_that_they_need);
    add_on_both_transports(tests, an_interceptor_forwards_a_request_without_its_hop);
    add_on_both_transports(tests, a_signed_one_way_request_with_an_expiration_can_be_replayed);
    add_four_times(tests, a_reply_with_a_wrong_user_id_fails_alone_and_nothing_runs_again);
    return suite;
}
