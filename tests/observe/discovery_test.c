/* Finding services by asking their nodes, and reading what they answer. */
#include "core/text.h"
#include "endpoints/observe/report.h"
#include "observe/clinic.h"
#include "support/proxy.h"

enum { NODES = 3 };

static warren_node *nodes[NODES];
static warren_survey *survey;
static warren_publisher *to_control;

static void open_nodes(int transport) {
    for (int i = 0; i < NODES; i++)
        nodes[i] = rig_node(transport, NULL);
}

static void close_nodes(void) {
    tally_add(&released);
    warren_survey_free(survey);
    for (int i = 0; i < NODES; i++)
        warren_node_close(nodes[i]);
}

/* Asks from the first node. Returns how many answered. */
static unsigned ask(const char *service, unsigned enough) {
    const warren_discovery_options options = {
        .service = service, .timeout_ms = enough ? 1000 : GLANCE_MS, .count = enough};
    warren_survey_free(survey);
    survey = warren_discover(nodes[0], &options, &error);
    assert_ok(survey, &error);
    unsigned count = 0;
    for (const warren_report *report = survey->reports; report; report = report->next)
        count++;
    return count;
}

START_TEST(services_are_listed_by_name_with_their_workers_and_operations) {
    open_nodes(_i);
    ck_assert_uint_eq(ask(NULL, 0), 0);
    ck_assert_ptr_null(survey->services);
    rig_server(rig_process(nodes[1], "first"), "ward", clinic, NULL);
    rig_server(rig_process(nodes[1], "second"), "clinic", clinic, NULL);
    rig_server(warren_basic(nodes[2]), "clinic", clinic, NULL);
    for (int i = 0; i < 4; i++)
        ck_assert(!try_call(rig_client(warren_basic(nodes[0]), "clinic"), "fail"));

    assert_eventually(ask(NULL, 2) == 2);
    const warren_service_info *service = survey->services;
    ck_assert_str_eq(service->name, "clinic");
    ck_assert_uint_eq(service->workers, 2);
    ck_assert_int_eq(service->backlog, 0);
    ck_assert_uint_eq(service->counts.failed, 4);
    ck_assert_str_eq(service->next->name, "ward");
    ck_assert_uint_eq(service->next->workers, 1);
    ck_assert_ptr_null(service->next->next);

    const warren_operation_info *echo = service->operations;
    ck_assert_str_eq(echo->description, "Says it back.");
    ck_assert(echo->takes_anything);
    const warren_param_info *bed = echo->next->params;
    ck_assert(bed->is_optional);
    ck_assert_str_eq(bed->name, "bed");
    ck_assert_str_eq(bed->next->type, "string");
    ck_assert(!echo->next->next->takes_anything && !echo->next->next->params);
}

START_TEST(only_nodes_that_serve_what_is_asked_for_answer) {
    open_nodes(_i);
    rig_server(warren_basic(nodes[1]), "clinic", clinic, NULL);
    warren_rpc_server *ward = rig_server(warren_basic(nodes[2]), "ward", clinic, NULL);
    warren_rpc_server *other = rig_server(warren_basic(nodes[2]), "other", clinic, NULL);
    assert_eventually(ask(NULL, 2) == 2);
    assert_eventually(ask("ward", 1) == 1);
    ck_assert_str_eq(survey->services->name, "ward");
    ck_assert_ptr_null(survey->services->next);
    warren_rpc_server_close(ward);
    ck_assert_uint_eq(ask("ward", 0), 0);
    warren_rpc_server_close(other);
    ck_assert_uint_le(ask(NULL, 0), 1);
}

START_TEST(a_stuck_worker_still_answers_and_its_backlog_shows) {
    open_nodes(_i % TRANSPORT_COUNT);
    const bool is_pooled = _i >= TRANSPORT_COUNT;
    warren_process *const pool[] = {impatient_process(nodes[1], "worker"), NULL};
    const warren_rpc_server_options options = {.prefetch = 1,
                                               .dispatch.workers = is_pooled ? pool : NULL};
    warren_rpc_server *server = warren_rpc_server_open(
        is_pooled ? rig_process(nodes[1], "dealer") : pool[0], "clinic", clinic, &options, &error);
    warren_rpc_client *client = rig_client(warren_basic(nodes[0]), "clinic");
    for (int i = 0; i < 4; i++)
        warren_future_release(warren_call_future(client, "wait", NULL, NULL, &error));
    tally_await(&entered, 1);
    assert_eventually(ask(NULL, 1) && survey->services->stuck && survey->services->backlog == 3 &&
                      !survey->reports->is_healthy);
    ck_assert_uint_eq(survey->services->in_flight, 1);
    ck_assert_double_gt(survey->services->saturation, 0);
    warren_listener_pause(warren_rpc_server_listener(server));
    assert_eventually(ask(NULL, 1) && survey->services->paused == 1);
}

START_TEST(a_node_answers_again_after_it_has_reconnected) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    nodes[0] = rig_node(ON_RABBITMQ, NULL);
    warren_node *node = rig_node_at(proxy_url(proxy), NULL);
    rig_server(warren_basic(node), "clinic", clinic, NULL);
    assert_eventually(ask(NULL, 1));
    proxy_cut(proxy);
    assert_eventually(warren_node_get_stats(node).connections == 2);
    assert_eventually(ask(NULL, 1));
    warren_node_close(node);
    proxy_close(proxy);
}

/* Sends the query once more, as its node would after a lost confirm. The slow node hears both
 * only when the other has had time to answer them. */
static void repeat_query(warren_delivery *delivery, void *slow) {
    static bool has_repeated;
    if (has_repeated) {
        warren_sleep(GLANCE_MS, NULL);
        proxy_stall(slow, PROXY_NEITHER);
        return;
    }
    has_repeated = true;
    warren_message *first = warren_delivery_message(delivery);
    warren_message *query = warren_message_from_body(first);
    warren_message_set_property(query, WARREN_PROPERTY_REPLY_TO,
                                warren_message_property(first, WARREN_PROPERTY_REPLY_TO));
    warren_message_set_property(query, WARREN_PROPERTY_CORRELATION_ID,
                                warren_message_property(first, WARREN_PROPERTY_CORRELATION_ID));
    ck_assert(warren_publish(to_control, "report", query, NULL, NULL));
}

START_TEST(a_node_that_answers_twice_counts_once) {
    open_nodes(ON_RABBITMQ);
    struct proxy *slow = proxy_open(test_url(ON_RABBITMQ));
    warren_node *slow_node = rig_node_at(proxy_url(slow), NULL);
    rig_server(warren_basic(slow_node), "clinic", clinic, NULL);
    rig_server(warren_basic(nodes[1]), "clinic", clinic, NULL);
    assert_eventually(ask(NULL, 2) == 2);

    char name[NAME_SIZE];
    text_format(name, sizeof name, "%s.control", test_space());
    const warren_exchange *control = warren_exchange_define(
        nodes[2], name, &(warren_exchange_options){.type = "direct"}, &error);
    to_control = warren_publisher_open(warren_basic(nodes[2]), NULL,
                                       &(warren_publisher_options){.exchange = control}, &error);
    const warren_subscriber_options repeating = {.exchange = control, .state = slow};
    assert_ok(
        warren_subscriber_open(warren_basic(nodes[2]), "report", repeat_query, &repeating, &error),
        &error);
    proxy_stall(slow, PROXY_TO_CLIENT);
    const warren_discovery_options options = {.timeout_ms = PATIENCE_MS, .count = 2};
    warren_survey_free(survey);
    survey = warren_discover(nodes[0], &options, &error);
    assert_ok(survey, &error);
    ck_assert_uint_eq(survey->services->workers, 2);
    warren_node_close(slow_node);
    proxy_close(slow);
}

static warren_message *ask_for_long(void *state, warren_error *failure) {
    const warren_discovery_options options = {.timeout_ms = 10 * PATIENCE_MS};
    warren_survey_free(warren_discover(nodes[0], &options, failure));
    return NULL;
}

START_TEST(a_task_that_asks_holds_up_nothing_and_can_be_cancelled) {
    open_nodes(_i);
    warren_process *process = rig_process(nodes[0], "asker");
    warren_future *task =
        warren_task_start(process, warren_task_new(ask_for_long, NULL, NULL, &error), &error);
    ck_assert(!warren_future_wait(task, GLANCE_MS, NULL));
    rig_catch_up(process);
    ck_assert(warren_future_cancel(task));
    warren_future_release(task);
    warren_process_close(process);
    ck_assert_int_eq(rig_logged("still running"), 0);
}

static warren_report *read_text(const char *text) {
    json_t *json = json_loads(text, JSON_DECODE_ANY, NULL);
    ck_assert_ptr_nonnull(json);
    return report_read(json, &error);
}

START_TEST(a_report_of_the_wrong_shape_is_refused_or_read_as_empty) {
    ck_assert_ptr_null(read_text("[1]"));
    assert_error(&error, WARREN_INVALID, "names no node");
    warren_report *report = read_text(
        "{\"node\": \"n\", \"host\": 5, \"seconds\": -1, \"processes\": {\"a\": 1},"
        " \"workers\": [null, {\"service\": \"s\", \"saturation\": 1e300, \"operations\": [7]}],"
        " \"endpoints\": [{\"role\": \"future\"}, {\"role\": \"client\", \"in_flight\": -4,"
        "  \"operations\": [{\"total\": 3, \"buckets\": [[-9, 1], [12, 1], [null, 1], 5, []]}]}]}");
    assert_ok(report, &error);
    ck_assert(!*report->host && report->seconds == 0 && !report->processes);
    ck_assert(!report->workers->next && report->workers->saturation == 1);
    ck_assert_str_eq(report->workers->operations->name, "");
    ck_assert(!report->endpoints->next && report->endpoints->in_flight == 0);
    const uint64_t *buckets = report->endpoints->operations->counts.buckets;
    ck_assert(buckets[0] == 1 && buckets[1] == 1 && buckets[WARREN_BUCKET_COUNT - 1] == 1);
    warren_report_free(report);
}

START_TEST(a_report_with_too_many_items_is_refused) {
    json_t *items = json_array();
    for (int i = 0; i <= 100000; i++)
        json_array_append_new(items, json_null());
    ck_assert_ptr_null(report_read(json_pack("{ssso}", "node", "n", "processes", items), &error));
    assert_error(&error, WARREN_TOO_LARGE, "100000");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("discovery");
    TCase *tests = test_case(suite, "asking");
    tcase_add_checked_fixture(tests, NULL, close_nodes);
    add_on_both_transports(tests, services_are_listed_by_name_with_their_workers_and_operations);
    add_on_both_transports(tests, only_nodes_that_serve_what_is_asked_for_answer);
    tcase_add_loop_test(tests, a_stuck_worker_still_answers_and_its_backlog_shows, 0,
                        2 * TRANSPORT_COUNT);
    tcase_add_test(tests, a_node_answers_again_after_it_has_reconnected);
    tcase_add_test(tests, a_node_that_answers_twice_counts_once);
    add_on_both_transports(tests, a_task_that_asks_holds_up_nothing_and_can_be_cancelled);
    tcase_add_test(tests, a_report_of_the_wrong_shape_is_refused_or_read_as_empty);
    tcase_add_test(tests, a_report_with_too_many_items_is_refused);
    return suite;
}
