/* Calls through an exchange, one-way calls, the catch-all operation, and a request's id. */
#include "channel/node.h"
#include "core/text.h"
#include "endpoints/receive/listener.h"
#include "support/faults.h"
#include "support/io_hold.h"
#include "support/proxy.h"
#include "support/shortcuts.h"

#include <string.h>

static warren_error error;
static warren_node *node;
static warren_process *process;
static struct tally handled;

static void describe(warren_request *request, void *state) {
    warren_reply_json(
        request, json_pack("{s:s, s:s, s:s, s:s?}", "operation", warren_request_operation(request),
                           "exchange", warren_request_exchange(request), "key",
                           warren_request_key(request), "handler", (const char *)state));
    tally_add(&handled);
}

static void open_node(int transport) {
    node = rig_node(transport, NULL);
    process = rig_process(node, "worker");
}

/* Returns one member of the result, or else the error. It lasts until the next call. */
static const char *ask(warren_rpc_client *client, const char *operation, const char *key,
                       const char *member) {
    static char text[NAME_SIZE];
    json_t *result = warren_call_json(client, operation, json_object(),
                                      &(warren_call_options){.key = key}, &error);
    const char *value = json_string_value(json_object_get(result, member));
    text_format(text, sizeof text, "%s", value ? value : error.message);
    json_decref(result);
    return text;
}

START_TEST(a_call_goes_through_an_exchange_by_the_nearest_key) {
    open_node(_i);
    warren_exchange *exchange = warren_exchange_open(node, WARREN_POINT, "calls", &error);
    warren_queue *queue = warren_queue_open(node, WARREN_SERVICE_QUEUE, "stock", NULL, &error);
    rig_server(process, "stock", (warren_operation[]){{"count", NULL, describe}, {0}}, NULL);
    assert_ok(warren_queue_bind(queue, exchange, "stock.#", &error), &error);
    warren_rpc_client_options options = {.exchange = exchange};
    warren_rpc_client *by_name = warren_rpc_client_open(process, "stock", &options, &error);
    options.key = "stock.eu";
    options.packed = true;
    warren_rpc_client *by_key = warren_rpc_client_open(process, "stock", &options, &error);
    ck_assert_str_eq(ask(by_name, "count", NULL, "exchange"), warren_exchange_name(exchange));
    warren_exchange_close(exchange);
    ck_assert_str_eq(ask(by_name, "count", NULL, "key"), "stock");
    ck_assert_str_eq(ask(by_key, "count", NULL, "key"), "stock.eu");
    ck_assert_str_eq(ask(by_key, "count", "stock.us", "key"), "stock.us");
    ask(by_key, "count", "prices", "key");
    assert_error(&error, WARREN_NOT_FOUND, "routes \"prices\" to no queue");
    warren_answers *all =
        warren_call_all(by_key, "count", NULL, &(warren_call_all_options){.count = 1}, &error);
    warren_message *answer = warren_answers_next(all, &error);
    assert_ok(answer, &error);
    warren_message_release(answer);
    warren_answers_close(all);
    warren_node_close(node);
}

START_TEST(a_missing_exchange_fails_the_call_at_once) {
    open_node(_i);
    char name[NAME_SIZE];
    text_format(name, sizeof name, "%s.nowhere", test_space());
    const warren_rpc_client_options options = {
        .exchange = warren_exchange_open(node, WARREN_FOREIGN_EXCHANGE, name, &error)};
    ask(warren_rpc_client_open(process, "stock", &options, &error), "count", NULL, "key");
    assert_error(&error, WARREN_NOT_FOUND, name);
    warren_node_close(node);
}

/* ---- The catch-all ---- */

static const warren_operation with_catch_all[] = {
    {"other", NULL, describe, .state = (char[]){"catch-all"}, .catch_all = true},
    {"count", NULL, describe, .state = (char[]){"count"}},
    {0},
};

static warren_rpc_client *open_plain_client(const char *service) {
    const warren_rpc_client_options options = {
        .queue = warren_queue_open(node, WARREN_SERVICE_QUEUE, service, NULL, &error),
        .dialect = warren_plain_dialect()};
    return warren_rpc_client_open(process, NULL, &options, &error);
}

START_TEST(the_catch_all_gets_what_no_other_operation_does) {
    open_node(_i);
    rig_server(process, "first", (warren_operation[]){{"own", NULL, describe}, {0}},
               (char[]){"first"});
    rig_server(process, "stock", with_catch_all, NULL);
    warren_rpc_client *client = rig_client(process, "stock");
    ck_assert_str_eq(ask(client, "count", NULL, "handler"), "count");
    ck_assert_str_eq(ask(client, "weigh", NULL, "handler"), "catch-all");
    ck_assert_str_eq(ask(client, "weigh", NULL, "operation"), "weigh");
    ck_assert_str_eq(ask(open_plain_client("stock"), NULL, NULL, "operation"), "other");
    warren_rpc_client *by_id = rig_client(process, warren_process_id(process));
    ck_assert_str_eq(ask(by_id, "own", NULL, "handler"), "first");
    ck_assert_str_eq(ask(by_id, "weigh", NULL, "handler"), "catch-all");
    const warren_operation two[] = {
        with_catch_all[0], {"rest", NULL, describe, .catch_all = true}, {0}};
    ck_assert(!warren_rpc_server_open(process, "two", two, NULL, &error));
    assert_error(&error, WARREN_INVALID, "\"other\" is the catch-all already");
    warren_node_close(node);
}

START_TEST(no_request_escapes_the_role_rules_by_its_name) {
    open_node(_i);
    const warren_role_rule rules[] = {{"other", "admin"}, {"only", "admin"}, {0}};
    ck_assert(warren_require_roles(process, rules, &error));
    rig_server(process, "stock", with_catch_all, NULL);
    const warren_rpc_server_options plain = {
        .queue = warren_queue_open(node, WARREN_SERVICE_QUEUE, "single", NULL, &error),
        .dialect = warren_plain_dialect()};
    ck_assert(warren_rpc_server_open(
        process, NULL, (warren_operation[]){{"only", NULL, describe}, {0}}, &plain, &error));
    ask(open_plain_client("stock"), NULL, NULL, "handler");
    assert_error(&error, WARREN_FAILED, "\"other\" needs an actor");
    ask(open_plain_client("single"), NULL, NULL, "handler");
    assert_error(&error, WARREN_FAILED, "\"only\" needs an actor");
    ask(rig_client(process, "stock"), "weigh", NULL, "handler");
    assert_error(&error, WARREN_FAILED, "no role rule for \"weigh\"");
    ck_assert_int_eq(tally_count(&handled), 0);
    warren_node_close(node);
}

/* ---- One-way calls ---- */

static void inspect_one_way(warren_request *request, void *state) {
    const warren_message *message = warren_request_message(request);
    int64_t number = 0;
    ck_assert_ptr_null(warren_message_property(message, WARREN_PROPERTY_REPLY_TO));
    ck_assert_ptr_null(warren_message_property(message, WARREN_PROPERTY_EXPIRATION));
    ck_assert(!warren_message_header_integer(message, "reply-by", &number));
    ck_assert(warren_message_property_integer(message, WARREN_PROPERTY_DELIVERY_MODE, &number));
    ck_assert_int_eq(number, 2);
    ck_assert_str_eq(warren_request_id(request), warren_message_id(message));
    if (tally_add(&handled) == 1)
        warren_reply(request, NULL);
    else
        warren_reply_failure(request, 500, NULL, NULL, "the disk is full");
}

static bool send_one_way(warren_rpc_client *client) {
    warren_message *result =
        warren_call(client, "job", NULL, &(warren_call_options){.one_way = true}, &error);
    ck_assert_uint_eq(warren_message_size(result), 0);
    warren_message_release(result);
    return result != NULL;
}

START_TEST(a_one_way_call_ends_at_the_confirm_and_waits_for_a_worker) {
    open_node(_i);
    const warren_operation operations[] = {{"job", NULL, inspect_one_way}, {0}};
    warren_rpc_client *client = warren_rpc_client_open(
        process, "jobs", &(warren_rpc_client_options){.expire_in_queue = true}, &error);
    ck_assert(!send_one_way(client));
    assert_error(&error, WARREN_NOT_FOUND, "there is no service \"jobs\"");
    warren_rpc_server_close(rig_server(process, "jobs", operations, NULL));
    assert_ok(send_one_way(client) && send_one_way(client), &error);
    warren_rpc_client_close(client);
    rig_server(process, "jobs", operations, NULL);
    tally_await(&handled, 2);
    assert_eventually(rig_queue_length(node, "dead.jobs") == 1);
    warren_node_close(node);
}

static void count_success(warren_message *result, const warren_error *failure, void *tally) {
    ck_assert_msg(!failure, "%s", failure->message);
    tally_add(tally);
}

START_TEST(a_close_waits_for_the_confirms_of_one_way_calls) {
    enum { CALLS = 200 };
    static struct tally confirmed;
    open_node(_i % TRANSPORT_COUNT);
    const warren_operation operations[] = {{"job", NULL, describe}, {0}};
    warren_rpc_server_close(rig_server(process, "jobs", operations, NULL));
    warren_rpc_client *client = warren_rpc_client_open(
        process, "jobs", &(warren_rpc_client_options){.packed = _i >= TRANSPORT_COUNT}, &error);
    for (int i = 0; i < CALLS; i++)
        ck_assert(warren_call_async(client, "job", NULL, &(warren_call_options){.one_way = true},
                                    count_success, &confirmed, &error));
    warren_rpc_client_close(client);
    ck_assert_int_eq(tally_count(&confirmed), CALLS);
    rig_server(process, "jobs", operations, NULL);
    tally_await(&handled, CALLS);
    warren_node_close(node);
}

START_TEST(a_one_way_call_drops_the_deadline_of_a_request_that_it_passes_on) {
    open_node(_i);
    rig_server(process, "jobs", (warren_operation[]){{"job", NULL, inspect_one_way}, {0}}, NULL);
    warren_message *passed_on = warren_message_from_text("");
    warren_message_set_header_integer(passed_on, "reply-by", 1);
    warren_message_release(warren_call(rig_client(process, "jobs"), "job", passed_on,
                                       &(warren_call_options){.one_way = true}, &error));
    tally_await(&handled, 1);
    warren_node_close(node);
}

START_TEST(a_one_way_call_whose_confirm_does_not_come_by_the_close_is_uncertain) {
    open_node(ON_RABBITMQ);
    rig_server(process, "jobs", (warren_operation[]){{"job", NULL, describe}, {0}}, NULL);
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    warren_node *caller =
        rig_node_at(proxy_url(proxy), &(warren_node_options){.close_timeout_ms = 200});
    warren_rpc_client *client = rig_client(warren_basic(caller), "jobs");
    assert_ok(send_one_way(client), &error);
    proxy_stall(proxy, PROXY_TO_CLIENT);
    warren_future *sent =
        warren_call_future(client, "job", NULL, &(warren_call_options){.one_way = true}, &error);
    tally_await(&handled, 2);
    warren_rpc_client_close(client);
    ck_assert(!warren_future_wait(sent, PATIENCE_MS, &error));
    assert_error(&error, WARREN_UNCERTAIN, "may or may not");
    warren_future_release(sent);
    proxy_stall(proxy, PROXY_NEITHER);
    warren_node_close(caller);
    warren_node_close(node);
    proxy_close(proxy);
}

static int64_t number_in_body(warren_message *message, const char **source, void *state) {
    return json_integer_value(warren_message_json(message, NULL));
}

START_TEST(an_ordered_server_drops_a_one_way_duplicate) {
    open_node(_i);
    const warren_operation operations[] = {{"job", NULL, describe}, {0}};
    const warren_rpc_server_options ordered = {
        .dispatch.ordering = &(warren_ordering_options){.number = number_in_body}};
    warren_rpc_server *server =
        warren_rpc_server_open(process, "jobs", operations, &ordered, &error);
    assert_ok(server, &error);
    warren_rpc_client *client = rig_client(process, "jobs");
    static const int numbers[] = {1, 2, 1, 3};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        json_t *result = warren_call_json(client, "job", json_integer(numbers[i]),
                                          &(warren_call_options){.one_way = i % 2 == 0}, &error);
        assert_ok(result, &error);
        json_decref(result);
    }
    warren_rpc_server_close(server);
    ck_assert_int_eq(tally_count(&handled), 3);
    ck_assert_int_le(rig_queue_length(node, "dead.jobs"), 0);
    ck_assert_int_eq(rig_logged("has been served before"), 0);
    warren_node_close(node);
}

static void send_to_own_service(warren_request *request, void *client) {
    warren_reply_json(request, json_boolean(send_one_way(client)));
}

START_TEST(a_one_way_call_to_the_handlers_own_service_is_no_deadlock) {
    open_node(_i);
    warren_rpc_client *client = rig_client(process, "jobs");
    const warren_operation operations[] = {
        {"job", NULL, inspect_one_way}, {"begin", NULL, send_to_own_service}, {0}};
    ck_assert(warren_rpc_server_open(process, "jobs", operations,
                                     &(warren_rpc_server_options){.state = client, .prefetch = 1},
                                     &error));
    ck_assert(json_is_true(warren_call_json(client, "begin", json_object(), NULL, &error)));
    tally_await(&handled, 1);
    warren_node_close(node);
}

/* ---- A request's id ---- */

START_TEST(a_request_has_the_same_id_when_it_comes_again) {
    static struct kept_requests kept;
    struct faults *faults = faults_open(_i);
    warren_node *worker = eager_node(faults_url(faults), NULL);
    rig_server(rig_process(worker, "worker"), "jobs",
               (warren_operation[]){{"job", NULL, keep_request}, {0}}, &kept);
    open_node(_i);
    warren_rpc_client *client = rig_client(process, "jobs");
    struct outcome outcomes[2] = {0};
    call_into(client, "job", &outcomes[0]);
    tally_await(&kept.count, 1);
    faults_cut(faults);
    tally_await(&kept.count, 2);
    warren_request **requests = kept.requests;
    ck_assert(!warren_request_is_redelivered(requests[0]));
    ck_assert(warren_request_is_redelivered(requests[1]));
    char id[NAME_SIZE];
    text_format(id, sizeof id, "%s", warren_request_id(requests[0]));
    ck_assert_str_eq(warren_request_id(requests[1]), id);
    warren_reply(requests[0], NULL);
    warren_reply(requests[1], NULL);
    call_into(client, "job", &outcomes[1]);
    tally_await(&kept.count, 3);
    ck_assert_str_ne(warren_request_id(requests[2]), id);
    warren_reply(requests[2], NULL);
    expect_result(&outcomes[1], "");
    warren_node_close(node);
    warren_node_close(worker);
    faults_close(faults);
}

static void stop_and_reply(warren_request *request, void *server) {
    warren_listener *listener = warren_rpc_server_listener(*(warren_rpc_server **)server);
    listener_stop(listener);
    warren_reply(request, NULL);
    tally_add(&handled);
}

/* If the original's acknowledgement is lost, another worker may handle that first. */
START_TEST(the_copy_of_a_request_that_only_waited_is_marked_as_redelivered) {
    static struct kept_requests kept;
    static warren_rpc_server *first;
    open_node(_i);
    warren_queue *queue = warren_queue_open(node, WARREN_SERVICE_QUEUE, "jobs",
                                            &(warren_queue_options){.quorum = true}, &error);
    assert_ok(warren_queue_declare(queue, &error), &error);
    warren_rpc_client *client = warren_rpc_client_open(
        process, "jobs", &(warren_rpc_client_options){.packed = true}, &error);
    struct outcome outcomes[2] = {0};
    hold_io(node); /* So that the calls share a pack. */
    call_into(client, "job", &outcomes[0]);
    call_into(client, "job", &outcomes[1]);
    release_io();
    assert_eventually(stats_of(queue).messages == 1);
    warren_rpc_server_options options = {.queue = queue, .prefetch = 1, .state = &first};
    warren_process *leaving = rig_idle_process(node, "leaving");
    first = warren_rpc_server_open(
        leaving, NULL, (warren_operation[]){{"job", NULL, stop_and_reply}, {0}}, &options, &error);
    assert_ok(warren_process_start(leaving, &error), &error);
    tally_await(&handled, 1);
    warren_rpc_server_close(first);
    options.state = &kept;
    assert_ok(warren_rpc_server_open(rig_process(node, "next"), NULL,
                                     (warren_operation[]){{"job", NULL, keep_request}, {0}},
                                     &options, &error),
              &error);
    tally_await(&kept.count, 1);
    ck_assert(warren_request_is_redelivered(kept.requests[0]));
    warren_reply(kept.requests[0], NULL);
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("routing");
    TCase *tests = test_case(suite, "routing");
    add_on_both_transports(tests, a_call_goes_through_an_exchange_by_the_nearest_key);
    add_on_both_transports(tests, a_missing_exchange_fails_the_call_at_once);
    add_on_both_transports(tests, the_catch_all_gets_what_no_other_operation_does);
    add_on_both_transports(tests, no_request_escapes_the_role_rules_by_its_name);
    add_on_both_transports(tests, a_one_way_call_ends_at_the_confirm_and_waits_for_a_worker);
    add_on_both_transports(tests, a_one_way_call_to_the_handlers_own_service_is_no_deadlock);
    tcase_add_loop_test(tests, a_close_waits_for_the_confirms_of_one_way_calls, 0,
                        2 * TRANSPORT_COUNT);
    add_on_both_transports(tests, a_one_way_call_drops_the_deadline_of_a_request_that_it_passes_on);
    tcase_add_test(tests, a_one_way_call_whose_confirm_does_not_come_by_the_close_is_uncertain);
    add_on_both_transports(tests, an_ordered_server_drops_a_one_way_duplicate);
    add_on_both_transports(tests, a_request_has_the_same_id_when_it_comes_again);
    add_on_both_transports(tests, the_copy_of_a_request_that_only_waited_is_marked_as_redelivered);
    return suite;
}
