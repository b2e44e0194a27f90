/* A user who may only read one queue of another application's. */
#include "production/health_page.h"
#include "retry/foreign_system.h"
#include "support/broker.h"
#include "support/outage.h"

#define USER(name) "{\"name\": \"" name "\", \"password\": \"p\", \"tags\": \"\"}"
#define MAY(name, configure, write)                                                                \
    "{\"user\": \"" name "\", \"vhost\": \"/\", \"configure\": \"" configure "\","                 \
    " \"write\": \"" write "\", \"read\": \"^test[0-9a-f]+[.](work|dlq|own)$\"}"

#define TYPE (_i ? "quorum" : "classic")

/* clang-format off */
static const char definitions[] =
    "{\"users\": [" USER("reader") "," USER("declarer") "," USER("server") "," USER("late") "],"
    " \"permissions\": ["
    MAY("reader", "^$", "^$") ","
    MAY("late", "^$", "^$") ","
    MAY("server", "^$", "^amq[.]default$") ","
    MAY("declarer", "^test[0-9a-f]+[.]own$", "[.]failed$|^amq[.]default$") "]}";
/* clang-format on */

static struct broker *broker;
static struct { struct tally good, bad; } handled;

static void start_broker(void) {
    broker = broker_open(&(struct broker_options){.definitions = definitions});
}

static void stop_broker(void) {
    broker_close(broker);
}

static void open_other(const char *type, json_t *more) {
    open_other_system(broker_url(broker, 1), type, more);
}

static void make_auto_delete(warren_queue **queue, const char *name,
                             const warren_exchange *source) {
    assert_ok(warren_queue_delete(*queue, NULL, &error), &error);
    const warren_queue_options options = {.create = true, .auto_delete = true};
    *queue = warren_queue_open(other.node, WARREN_FOREIGN_QUEUE, named(name), &options, &error);
    assert_ok(warren_queue_declare(*queue, &error) &&
                  warren_queue_bind(*queue, source, "job", &error),
              &error);
}

static warren_node *open_as(const char *login) {
    return eager_node(broker_vhost_url(broker, login, "/"), NULL);
}

/* Every tenth message is good. */
static void reject_most(warren_delivery *delivery, void *state) {
    if (number_in(delivery) % 10 == 0) {
        tally_add(&handled.good);
        return;
    }
    warren_reject(delivery, "no");
    tally_add(&handled.bad);
}

static warren_subscriber *subscribe_to_work(warren_node *node, warren_delivery_handler *handler,
                                            warren_subscriber_options options) {
    options.queue = foreign_queue(node, "work");
    return subscribe_with(node, NULL, handler, &options);
}

static bool has_problem(warren_node *node, const char *words) {
    warren_error cause = {0};
    warren_node_get_state(node, &cause);
    return strstr(cause.message, words) != NULL;
}

static long denials_in_brokers_log(void) {
    return strtol(
        broker_ctl(broker, 1, "eval",
                   "{ok, Log} = file:read_file(os:getenv(\"RABBITMQ_LOG_BASE\") ++ \"/log\"),"
                   "length(binary:matches(Log, <<\"refused for user 'reader'\">>)).",
                   NULL),
        NULL, 10);
}

/* ---- Rejecting ---- */

START_TEST(rejections_stay_unacknowledged_and_the_rest_flow) {
    enum { COUNT = 1000 };
    open_other(TYPE, NULL);
    numbers_publish(other.publisher, NULL, 1, COUNT);
    struct proxy *proxy = proxy_open(broker_vhost_url(broker, "reader:p", "/"));
    warren_node *node = eager_node(proxy_url(proxy), NULL);
    open_monitor(node);
    subscribe_to_work(node, reject_most, (warren_subscriber_options){0});
    tally_await(&handled.good, COUNT / 10);
    ck_assert_int_eq(tally_count(&handled.bad), COUNT - COUNT / 10);
    await_unhealthy("dispatch.reject_to_broker");
    ck_assert(has_problem(node, "grant write on amq.default"));

    /* They all come again, as redeliveries that cannot be checked for crashes. */
    outage_begin(proxy, node);
    outage_finish(proxy, node);
    tally_await(&handled.bad, 2L * (COUNT - COUNT / 10));
    assert_eventually(rig_logged("set dispatch.reject_to_broker") == 1);
    assert_eventually(rig_logged("counts no crashes") == 1);
    ck_assert_int_eq(rig_logged("stopped consuming"), 0);
    warren_node_close(node);
    proxy_close(proxy);
    assert_eventually(stats_of(other.work).messages >= COUNT - COUNT / 10);
    ck_assert_uint_eq(stats_of(other.dead).messages, 0);
    warren_node_close(other.node);
}

START_TEST(an_auto_delete_queue_never_loses_its_consumer) {
    open_other("classic", NULL);
    make_auto_delete(&other.work, "work", other.in);
    numbers_publish(other.publisher, NULL, 1, 100);
    warren_node *node = open_as("reader:p");
    subscribe_to_work(node, reject_most, (warren_subscriber_options){.prefetch = 1});
    tally_await(&handled.good, 10);
    assert_eventually(stats_of(other.work).consumers == 1);
    warren_node_close(node);
    warren_node_close(other.node);
}

START_TEST(an_ordered_listener_does_not_take_a_rejection_for_a_duplicate) {
    open_other(TYPE, NULL);
    const warren_publisher_options numbered = {other.in, .ordered = true, .packed = _i == 0};
    numbers_publish(numbers_publisher(other.node, "job", &numbered), NULL, 1, 10);
    struct proxy *proxy = proxy_open(broker_vhost_url(broker, "reader:p", "/"));
    warren_node *node = eager_node(proxy_url(proxy), NULL);
    subscribe_to_work(node, reject_most, (warren_subscriber_options){.dispatch.ordered = true});
    tally_await(&handled.good, 1);
    assert_eventually(has_problem(node, "stay unacknowledged"));
    outage_begin(proxy, node);
    outage_finish(proxy, node);
    tally_await(&handled.bad, 18);
    warren_node_close(node);
    proxy_close(proxy);
    warren_node_close(other.node);
}

START_TEST(the_option_needs_no_other_permission) {
    open_other(TYPE, NULL);
    numbers_publish(other.publisher, NULL, 1, 100);
    warren_node *node = open_as("reader:p");
    subscribe_to_work(node, reject_most,
                      (warren_subscriber_options){.dispatch.reject_to_broker = true});
    await_length(other.dead, 90);
    ck_assert(!has_problem(node, " "));
    warren_node_close(node);
    warren_node_close(other.node);
}

START_TEST(only_a_route_that_is_known_to_reach_a_queue_takes_the_rejections) {
    enum { TO_QUEUE, TO_MISSING_QUEUE, TO_UNBOUND_EXCHANGE };
    open_other("classic", NULL);
    assert_ok(warren_queue_unbind(other.dead, other.failed, "job", &error), &error);
    warren_node *node = open_as("declarer:p");
    json_t *arguments =
        _i == TO_UNBOUND_EXCHANGE
            ? dead_lettering_to("failed")
            : json_pack("{s:s, s:s}", "x-dead-letter-exchange", "", "x-dead-letter-routing-key",
                        named(_i == TO_QUEUE ? "dlq" : "missing"));
    const warren_queue_options settings = {.create = true, .arguments = arguments};
    const warren_subscriber_options options = {
        .queue = warren_queue_open(node, WARREN_FOREIGN_QUEUE, named("own"), &settings, &error)};
    json_decref(arguments);
    subscribe_with(node, NULL, reject_most, &options);
    warren_queue *own = foreign_queue(other.node, "own");
    assert_ok(warren_queue_bind(own, other.in, "job", &error), &error);
    numbers_publish(other.publisher, NULL, 1, 50);
    tally_await(&handled.good, 5);
    if (_i == TO_QUEUE)
        await_length(other.dead, 45);
    else
        assert_eventually(has_problem(node, "stay unacknowledged"));
    warren_node_close(node);
    await_length(own, _i == TO_QUEUE ? 0U : 45U);
    warren_node_close(other.node);
}

/* ---- A foreign dead-letter queue ---- */

START_TEST(a_list_does_not_delete_an_auto_delete_queue) {
    enum { COUNT = 300 };
    open_other("classic", NULL);
    make_auto_delete(&other.dead, "dlq", other.failed);
    numbers_publish(other.publisher, NULL, 1, COUNT);
    warren_node *node = open_as("reader:p");
    subscribe_to_work(node, reject_most,
                      (warren_subscriber_options){.dispatch.reject_to_broker = true});
    await_length(other.dead, COUNT - COUNT / 10);
    json_t *listing = list_foreign(node);
    ck_assert_uint_eq(json_array_size(listing), COUNT - COUNT / 10);
    ck_assert_str_eq(listed(listing, 0, "queue"), named("work"));
    json_decref(listing);
    await_length(other.dead, COUNT - COUNT / 10);
    const warren_dead_letter_options two = {.foreign = true, .count = 2};
    ck_assert(!warren_dead_letters_replay(node, named("dlq"), &two, NULL, &error));
    ck_assert_ptr_nonnull(strstr(error.message, "2 could not be replayed"));
    await_length(other.dead, COUNT - COUNT / 10);
    warren_node_close(node);
    warren_node_close(other.node);
}

START_TEST(a_list_does_not_use_up_a_delivery_limit) {
    open_other("quorum", NULL);
    assert_ok(warren_queue_delete(other.dead, NULL, &error), &error);
    other.dead =
        define_queue(named("dlq"), json_pack("{s:i}", "x-delivery-limit", 0), other.failed);
    const warren_publisher_options direct = {.exchange = other.failed};
    numbers_publish(numbers_publisher(other.node, "job", &direct), NULL, 1, 2);
    warren_node *node = open_as("reader:p");
    ck_assert(!warren_dead_letters_list(node, named("dlq"), add_to_listing, &all_foreign, &error));
    assert_error(&error, WARREN_DENIED, "delivery limit");
    assert_error(&error, WARREN_DENIED, ".replay.*");
    warren_node_close(node);
    await_length(other.dead, 2);
    warren_node_close(other.node);
}

/* ---- The other verbs ---- */

START_TEST(a_retry_waits_in_memory) {
    open_other(TYPE, NULL);
    warren_node *node = open_as("reader:p");
    warren_subscriber *puller = subscribe_to_work(
        node, NULL, (warren_subscriber_options){.prefetch = 1, .retry.delay_ms = 100});
    numbers_publish(other.publisher, NULL, 1, 1);
    for (unsigned attempt = 1; attempt <= 3; attempt++)
        warren_retry(pull_attempt(puller, 1, attempt), "not now");
    warren_ack(pull_attempt(puller, 1, 4));
    assert_eventually(!has_problem(node, " "));
    warren_subscriber_close(puller);
    assert_eventually(rig_logged("retries wait in memory") == 1);

    puller = subscribe_to_work(
        node, NULL, (warren_subscriber_options){.prefetch = 1, .retry.delay_ms = 200000});
    numbers_publish(other.publisher, NULL, 2, 6);
    for (long number = 2; number <= 6; number++)
        warren_retry(pull_attempt(puller, number, 1), "not now");
    assert_eventually(has_problem(node, "retries wait in memory"));
    warren_node_close(node);
    await_length(other.work, 5);
    warren_node_close(other.node);
}

START_TEST(requeues_pauses_and_a_byte_limit_lose_nothing) {
    open_other(TYPE, NULL);
    warren_node *node = open_as("reader:p");
    warren_subscriber *puller =
        subscribe_to_work(node, NULL, (warren_subscriber_options){.dispatch.max_bytes = 4});
    numbers_publish(other.publisher, NULL, 1, 1);
    for (int i = 0; i < 25; i++)
        warren_requeue(numbers_pull(puller, 1));
    numbers_expect(puller, 1, 1);
    warren_listener_pause(warren_subscriber_listener(puller));
    numbers_publish(other.publisher, NULL, 2, 60);
    warren_listener_resume(warren_subscriber_listener(puller));
    numbers_expect(puller, 2, 50);
    ck_assert_int_eq(rig_logged("stopped consuming"), 0);
    warren_node_close(node);
    await_length(other.work, 10);
    warren_node_close(other.node);
}

START_TEST(the_byte_limit_holds_and_does_not_delete_an_auto_delete_queue) {
    open_other("classic", NULL);
    make_auto_delete(&other.work, "work", other.in);
    numbers_publish(other.publisher, NULL, 100, 399);
    warren_node *node = open_as("reader:p");
    warren_subscriber *puller = subscribe_to_work(
        node, NULL, (warren_subscriber_options){.prefetch = 50, .dispatch.max_bytes = 10});
    numbers_expect(puller, 100, 299);
    ck_assert_int_eq(rig_logged("must not cancel"), 0);
    assert_eventually(stats_of(other.work).messages >= 90);
    numbers_expect(puller, 300, 399);
    warren_node_close(node);
    warren_node_close(other.node);
}

START_TEST(the_brokers_log_is_not_flooded) {
    const long denials = denials_in_brokers_log();
    ck_assert_int_gt(denials, 0);
    ck_assert_int_lt(denials, 100);
}

START_TEST(a_server_needs_only_its_queue_and_the_default_exchange) {
    static const warren_operation operations[] = {{"agree", .handler = agree}, {0}};
    open_other(TYPE, NULL);
    warren_node *node = open_as("server:p");
    open_monitor(node);
    const warren_rpc_server_options options = {.queue = foreign_queue(node, "work")};
    assert_ok(
        warren_rpc_server_open(rig_process(node, "worker"), NULL, operations, &options, &error),
        &error);
    const warren_rpc_client_options target = {.queue = other.work};
    warren_rpc_client *client =
        warren_rpc_client_open(warren_basic(other.node), NULL, &target, &error);
    for (int i = 0; i < 50; i++) {
        warren_message *reply = warren_call(client, "agree", NULL, NULL, &error);
        assert_ok(reply, &error);
        warren_message_release(reply);
    }
    assert_eventually(get_page("/health") == 200);
    assert_eventually(rig_logged("does without discovery") == 1);
    ck_assert_int_eq(rig_logged("trying again"), 0);
    warren_node_close(node);
    warren_node_close(other.node);
}

static void send_one_part(warren_request *request, void *state) {
    warren_reply_part(request, warren_message_from_text("part"), 5000, NULL);
    warren_reply_json(request, json_true());
}

static warren_listener *serve_work(warren_node *node) {
    static const warren_operation operations[] = {
        {"list", .handler = send_one_part, .as_task = true, .streams = true}, {0}};
    const warren_rpc_server_options options = {.queue = foreign_queue(node, "work")};
    warren_rpc_server *server =
        warren_rpc_server_open(warren_basic(node), NULL, operations, &options, &error);
    assert_ok(server, &error);
    return warren_rpc_server_listener(server);
}

START_TEST(a_streamed_reply_fails_at_once) {
    open_other("classic", NULL);
    warren_node *node = open_as("server:p");
    serve_work(node);
    const warren_rpc_client_options target = {.queue = other.work, .timeout_ms = 4000};
    warren_rpc_client *client =
        warren_rpc_client_open(warren_basic(other.node), NULL, &target, &error);
    warren_answers *answers = warren_call_stream(client, "list", NULL, NULL, &error);
    ck_assert(!warren_answers_next(answers, &error));
    ck_assert_msg(strstr(error.message, "control exchange"), "%s", error.message);
    warren_answers_close(answers);
    warren_node_close(node);
    warren_node_close(other.node);
}

/* It cannot find out whether the queue is auto-delete. */
START_TEST(a_paused_server_hands_back_once_there_is_another_consumer) {
    open_other("classic", NULL);
    warren_node *node = open_as("server:p");
    warren_listener_pause(serve_work(node));
    numbers_publish(other.publisher, NULL, 1, 1);
    await_length(other.work, 0);
    ck_assert_uint_eq(stats_of(other.work).consumers, 1);
    const warren_subscriber_options options = {.queue = other.work};
    numbers_expect(numbers_puller(other.node, NULL, &options), 1, 1);
    warren_node_close(node);
    warren_node_close(other.node);
}

/* ---- The consumer timeout. These come last, since it stays short. ---- */

static void shorten_consumer_timeout(void) {
    broker_ctl(broker, 1, "eval",
               "application:set_env(rabbit, consumer_timeout, 1500),"
               "application:set_env(rabbit, channel_tick_interval, 100).",
               NULL);
}

START_TEST(rejections_go_back_before_a_timeout_that_has_struck_once) {
    shorten_consumer_timeout();
    open_other("classic", NULL);
    numbers_publish(other.publisher, NULL, 1, 10);
    warren_node *node = open_as("reader:p");
    subscribe_to_work(node, reject_most, (warren_subscriber_options){0});
    tally_await(&handled.bad, 3L * 9);
    assert_eventually(rig_logged("stopped consuming") == 1);
    warren_node_close(node);
    await_length(other.work, 9);
    warren_node_close(other.node);
}

START_TEST(a_quorum_queues_consumer_stops_before_the_delivery_limit) {
    open_other("quorum", json_pack("{s:i}", "x-delivery-limit", 2));
    numbers_publish(other.publisher, NULL, 1, 10);
    warren_node *node = open_as("reader:p");
    subscribe_to_work(node, reject_most, (warren_subscriber_options){0});
    assert_eventually(has_problem(node, "stopped consuming before a delivery limit"));
    await_length(other.work, 9);
    warren_node_close(node);
    ck_assert_uint_eq(stats_of(other.dead).messages, 0);
    warren_node_close(other.node);
}

/* ---- A permission that comes later ---- */

START_TEST(a_later_permission_turns_them_into_dead_letters) {
    open_other("classic", NULL);
    numbers_publish(other.publisher, NULL, 1, 10);
    warren_node *node = open_as("late:p");
    subscribe_to_work(node, reject_most, (warren_subscriber_options){.retry.dead_letters = "d"});
    assert_eventually(has_problem(node, "stay unacknowledged"));
    broker_ctl(broker, 1, "set_permissions", "late", ".*", ".*", ".*", NULL);
    assert_eventually(rig_queue_length(other.node, "dead.d") == 9);
    ck_assert(!has_problem(node, " "));
    warren_node_close(node);
    warren_node_close(other.node);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("read_only");
    TCase *tests = test_case(suite, "read_only");
    tcase_add_unchecked_fixture(tests, start_broker, stop_broker);
    tcase_add_loop_test(tests, rejections_stay_unacknowledged_and_the_rest_flow, 0, 2);
    tcase_add_test(tests, an_auto_delete_queue_never_loses_its_consumer);
    tcase_add_loop_test(tests, an_ordered_listener_does_not_take_a_rejection_for_a_duplicate, 0, 2);
    tcase_add_loop_test(tests, only_a_route_that_is_known_to_reach_a_queue_takes_the_rejections, 0,
                        3);
    tcase_add_loop_test(tests, a_retry_waits_in_memory, 0, 2);
    tcase_add_loop_test(tests, requeues_pauses_and_a_byte_limit_lose_nothing, 0, 2);
    tcase_add_loop_test(tests, the_option_needs_no_other_permission, 0, 2);
    tcase_add_test(tests, a_list_does_not_delete_an_auto_delete_queue);
    tcase_add_test(tests, a_list_does_not_use_up_a_delivery_limit);
    tcase_add_test(tests, the_byte_limit_holds_and_does_not_delete_an_auto_delete_queue);
    tcase_add_test(tests, the_brokers_log_is_not_flooded);
    tcase_add_test(tests, a_streamed_reply_fails_at_once);
    tcase_add_test(tests, a_paused_server_hands_back_once_there_is_another_consumer);
    tcase_add_loop_test(tests, a_server_needs_only_its_queue_and_the_default_exchange, 0, 2);
    tcase_add_test(tests, rejections_go_back_before_a_timeout_that_has_struck_once);
    tcase_add_test(tests, a_quorum_queues_consumer_stops_before_the_delivery_limit);
    if (test_runs_if(getenv("WARREN_TEST_LONG") != NULL,
                     "a_later_permission_turns_them_into_dead_letters",
                     "takes over 10 s; use --long"))
        tcase_add_test(tests, a_later_permission_turns_them_into_dead_letters);
    return suite;
}
