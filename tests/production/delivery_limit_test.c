/* Listeners on quorum queues whose delivery limit is RabbitMQ's default, or a policy's. */
#include "core/container.h"
#include "core/text.h"
#include "endpoints/receive/listener.h"
#include "support/broker.h"
#include "support/numbers.h"
#include "support/outage.h"
#include "support/proxy.h"
#include "support/shortcuts.h"

#include <string.h>
#include <warren/dead_letters.h>

/* More than RabbitMQ 4's default limit of 20. */
enum { ROUNDS = 22, COUNT = 40, PREFETCH = 8, POISON = 3 };

/* The default type is quorum in each vhost. A loop test's index picks one, and whether Warren
 * states the type. A limit of 0 leaves no room for a failure, or for a return in place. */
static const struct setup {
    const char *vhost;
    bool states_quorum;
} setups[] = {
    {"limit0", false}, {"limit0", true}, {"limit1", false}, {"limit1", true}, {"stock", false}};

enum { LIMIT_0 = 0, LIMIT_1 = 2, STOCK = 4, SETUP_COUNT = LENGTH_OF(setups) };

static struct broker *broker;
static struct setup setup;
static warren_queue_options queue_options;
static warren_node *node; /* The sender's. */
static warren_queue *jobs;
static warren_error error;
static _Atomic int times[COUNT + 1]; /* That a handler had each number. */
static struct tally done;            /* Distinct numbers that were acknowledged. */

#define POLICY(vhost, limit)                                                                       \
    "{\"vhost\": \"" vhost "\", \"name\": \"limit\", \"pattern\": \"\", \"apply-to\": \"queues\"," \
    " \"priority\": 0, \"definition\": {\"delivery-limit\": " #limit "}}"

static void start_broker(void) {
    broker = broker_open(&(struct broker_options){
        .quorum_vhosts = (const char *[]){"limit0", "limit1", "limit5", "stock", NULL},
        .definitions = "{\"policies\": [" POLICY("limit0", 0) "," POLICY("limit1", 1) "," POLICY(
            "limit5",
            5) "],"
               " \"users\": [{\"name\": \"reader\", \"password\": \"reader\", \"tags\": []}],"
               " \"permissions\": [{\"user\": \"reader\", \"vhost\": \"limit1\","
               " \"configure\": \"^$\", \"write\": \"^$\", \"read\": \".*\"}]}"});
    /* By default a retry queue tries a full queue again only after 3 minutes. */
    broker_ctl(broker, 1, "eval",
               "application:set_env(rabbit, dead_letter_worker_publisher_confirm_timeout, 500).",
               NULL);
}

static void stop_broker(void) {
    broker_close(broker);
}

static const char *url(void) {
    return broker_vhost_url(broker, NULL, setup.vhost);
}

static warren_queue *queue_on(warren_node *owner) {
    return plain_queue(owner, "jobs", &queue_options);
}

static void fill_queue(struct setup chosen, warren_publisher_options options) {
    setup = chosen;
    queue_options.quorum = setup.states_quorum;
    node = rig_node_at(url(), NULL);
    jobs = queue_on(node);
    assert_ok(warren_queue_declare(jobs, &error), &error);
    assert_ok(warren_queue_bind(jobs, NULL, "job.*", &error), &error);
    numbers_publish(numbers_publisher(node, "job.new", &options), NULL, 1, COUNT);
}

static warren_subscriber *subscribe(warren_node *owner, warren_delivery_handler *handler,
                                    warren_subscriber_options options) {
    options.queue = options.queue ? options.queue : queue_on(owner);
    options.prefetch = PREFETCH;
    return subscribe_with(owner, NULL, handler, &options);
}

/* It holds a prefetch of messages, since nobody pulls them. */
static warren_subscriber *open_idle(warren_node *owner) {
    return subscribe(owner, NULL, (warren_subscriber_options){0});
}

#define await_waiting(count) assert_eventually(stats_of(jobs).messages == (uint64_t)(count))

static void acknowledge(warren_delivery *delivery, void *state) {
    ck_assert_str_eq(warren_delivery_topic(delivery), "job.new");
    if (times[number_in(delivery)]++ == 0)
        tally_add(&done);
}

static void expect_each_once(void) {
    warren_subscriber *subscriber = subscribe(node, acknowledge, (warren_subscriber_options){0});
    tally_await(&done, COUNT);
    await_waiting(0);
    warren_subscriber_close(subscriber);
    for (int number = 1; number <= COUNT; number++)
        ck_assert_msg(times[number] == 1, "%d came %d times", number, times[number]);
}

/* ---- Warren's own returns ---- */

START_TEST(pauses_of_the_only_subscriber_lose_nothing_and_keep_the_order) {
    fill_queue(setups[_i], (warren_publisher_options){0});
    warren_subscriber *subscriber = open_idle(node);
    for (int i = 0; i < ROUNDS; i++) {
        await_waiting(COUNT - PREFETCH);
        warren_listener_pause(warren_subscriber_listener(subscriber));
        stats_of(jobs);
        warren_listener_resume(warren_subscriber_listener(subscriber));
    }
    numbers_expect(subscriber, 1, COUNT);
    warren_node_close(node);
}
END_TEST

START_TEST(a_paused_subscriber_hands_back_once_there_is_another) {
    fill_queue(setups[LIMIT_0], (warren_publisher_options){0});
    warren_subscriber *paused = open_idle(node);
    await_waiting(COUNT - PREFETCH);
    warren_listener_pause(warren_subscriber_listener(paused));
    expect_each_once();
    warren_node_close(node);
}
END_TEST

START_TEST(closing_loses_nothing_even_with_deliveries_on_their_way) {
    fill_queue(setups[_i], (warren_publisher_options){0});
    for (int i = 0; i < ROUNDS; i++) {
        warren_node *worker = i % 2 ? rig_node_at(url(), NULL) : node;
        warren_subscriber *subscriber = open_idle(worker);
        if (worker == node)
            warren_subscriber_close(subscriber);
        else
            warren_node_close(worker);
    }
    expect_each_once();
    warren_node_close(node);
}
END_TEST

static struct tally closed;

static void close_own_node(warren_delivery *delivery, void *worker) {
    acknowledge(delivery, NULL);
    warren_ack(delivery);
    warren_node_close(worker);
    tally_add(&closed);
}

START_TEST(a_handler_that_closes_its_node_loses_nothing) {
    fill_queue(setups[LIMIT_0], (warren_publisher_options){0});
    warren_node *worker = rig_node_at(url(), NULL);
    warren_process *process = rig_idle_process(worker, "worker");
    const warren_subscriber_options options = {.queue_name = "jobs", .state = worker};
    assert_ok(warren_subscriber_open(process, NULL, close_own_node, &options, &error), &error);
    assert_ok(warren_process_start(process, &error), &error);
    tally_await(&closed, 1);
    expect_each_once();
    warren_node_close(node);
}
END_TEST

START_TEST(closing_loses_no_part_of_a_pack) {
    fill_queue(setups[LIMIT_0], (warren_publisher_options){.packed = true});
    for (int i = 0; i < 3; i++) {
        warren_subscriber *subscriber = open_idle(node);
        warren_delivery *delivery = warren_pull(subscriber, PATIENCE_MS, &error);
        assert_ok(delivery, &error);
        acknowledge(delivery, NULL);
        warren_ack(delivery);
        warren_subscriber_close(subscriber);
    }
    expect_each_once();
    warren_node_close(node);
}
END_TEST

static void requeue_at_first(warren_delivery *delivery, void *state) {
    const int earlier = times[number_in(delivery)]++;
    ck_assert_str_eq(warren_delivery_topic(delivery), "job.new");
    ck_assert_uint_eq(warren_delivery_attempt(delivery), 1);
    ck_assert(warren_delivery_is_redelivered(delivery) == (earlier > 0));
    if (earlier < ROUNDS)
        warren_requeue(delivery);
    else
        tally_add(&done);
}

START_TEST(a_signed_message_can_be_requeued_any_number_of_times) {
    static const warren_signing_key keys[] = {{"test", "a secret of at least thirty-two bytes"},
                                              {0}};
    setup = setups[_i];
    queue_options.quorum = setup.states_quorum;
    node = rig_node_at(url(), NULL);
    warren_process *process = rig_idle_process(node, "signer");
    assert_ok(warren_sign_with(process, keys, NULL, &error), &error);
    const warren_subscriber_options options = {.queue = queue_on(node)};
    assert_ok(warren_subscriber_open(process, "job.*", requeue_at_first, &options, &error), &error);
    assert_ok(warren_process_start(process, &error), &error);
    numbers_publish(warren_publisher_open(process, "job.new", NULL, &error), NULL, 1, COUNT);
    tally_await(&done, COUNT);
    warren_node_close(node);
}
END_TEST

START_TEST(a_full_queue_gets_its_messages_back_through_a_retry_queue) {
    queue_options = (warren_queue_options){.max_messages = COUNT, .refuse_when_full = true};
    fill_queue(setups[LIMIT_0], (warren_publisher_options){0});
    warren_subscriber *subscriber = open_idle(node);
    await_waiting(COUNT - PREFETCH);
    warren_publisher *filler = numbers_publisher(node, "job.new", NULL);
    do
        warren_publish(filler, NULL, warren_message_from_text("0"), NULL, NULL);
    while (warren_publisher_flush(filler, &error));
    ck_assert_int_eq(error.kind, WARREN_FULL);
    warren_subscriber_close(subscriber);
    times[0] = 1; /* The fillers are not counted. */
    expect_each_once();
    warren_node_close(node);
}
END_TEST

static void echo(warren_request *request, void *state) {
    warren_reply(request, warren_message_ref(warren_request_message(request)));
}

START_TEST(servers_that_pause_and_close_lose_no_request) {
    static const warren_operation operations[] = {{.name = "echo", .handler = echo}, {0}};
    static struct outcome outcomes[COUNT];
    setup = setups[LIMIT_1];
    node = rig_node_at(url(), NULL);
    /* The process does not run yet, so requests wait in its servers. */
    warren_process *process = rig_idle_process(node, "worker");
    warren_rpc_server *staying = rig_server(process, "echo", operations, NULL);
    warren_rpc_client *client = rig_client(rig_process(node, "caller"), "echo");
    for (int i = 0; i < COUNT; i++)
        call_into(client, "echo", &outcomes[i]);
    for (int i = 0; i < ROUNDS; i++) {
        warren_rpc_server *leaving =
            rig_server(rig_idle_process(node, "other"), "echo", operations, NULL);
        warren_listener_pause(warren_rpc_server_listener(staying));
        warren_sleep(GLANCE_MS, NULL);
        warren_listener_resume(warren_rpc_server_listener(staying));
        warren_rpc_server_close(leaving);
    }
    assert_ok(warren_process_start(process, &error), &error);
    for (int i = 0; i < COUNT; i++) {
        tally_await(&outcomes[i].done, 1);
        ck_assert_msg(outcomes[i].error.kind == WARREN_OK, "%s", outcomes[i].error.message);
    }
    warren_node_close(node);
}
END_TEST

START_TEST(a_user_who_cannot_publish_is_warned_and_can_still_requeue) {
    fill_queue(setups[LIMIT_1], (warren_publisher_options){0});
    warren_node *reader = rig_node_at(broker_vhost_url(broker, "reader:reader", setup.vhost), NULL);
    warren_queue *foreign =
        warren_queue_open(reader, WARREN_FOREIGN_QUEUE, warren_queue_name(jobs), NULL, &error);
    subscribe(reader, requeue_at_first, (warren_subscriber_options){.queue = foreign});
    tally_await(&done, COUNT);
    assert_eventually(rig_logged("counts towards the queue's delivery limit") == 1);
    warren_node_close(reader);
    warren_node_close(node);
}
END_TEST

/* ---- Order ---- */

START_TEST(a_single_active_queue_keeps_its_order_through_restarts) {
    queue_options.single_active_consumer = true;
    fill_queue(setups[_i], (warren_publisher_options){0});
    for (int number = 1; number <= ROUNDS; number++) {
        warren_subscriber *subscriber = open_idle(node);
        if (number % 4 == 0)
            numbers_expect(subscriber, number / 4, number / 4);
        warren_subscriber_close(subscriber);
    }
    numbers_expect(open_idle(node), ROUNDS / 4 + 1, COUNT);
    warren_node_close(node);
}
END_TEST

/* The pack cannot go back while its first part is held, so there is nothing to rotate. */
START_TEST(a_pause_in_a_redelivered_pack_does_not_stall_the_rest) {
    static const warren_operation operations[] = {{.name = "keep", .handler = keep_request}, {0}};
    static struct kept_requests kept;
    static struct outcome outcomes[PREFETCH];
    setup = setups[LIMIT_1];
    node = rig_node_at(url(), NULL);
    jobs = warren_queue_open(node, WARREN_SERVICE_QUEUE, "keep",
                             &(warren_queue_options){.single_active_consumer = true}, &error);
    assert_ok(warren_queue_declare(jobs, &error), &error);
    /* Calls that wait for the connection leave as one pack. */
    struct proxy *proxy = proxy_open(url());
    proxy_refuse(proxy, true);
    warren_node *caller =
        eager_node(proxy_url(proxy), &(warren_node_options){.start_offline = true});
    warren_rpc_client *client =
        warren_rpc_client_open(rig_process(caller, "caller"), "keep",
                               &(warren_rpc_client_options){.packed = true}, &error);
    for (int i = 0; i < PREFETCH; i++)
        call_into(client, "keep", &outcomes[i]);
    proxy_refuse(proxy, false);
    await_waiting(1);
    const warren_rpc_server_options options = {.queue = jobs, .prefetch = 1, .state = &kept};
    warren_rpc_server_close(warren_rpc_server_open(rig_idle_process(node, "first"), NULL,
                                                   operations, &options, &error));
    warren_rpc_server *active =
        warren_rpc_server_open(rig_process(node, "active"), NULL, operations, &options, &error);
    tally_await(&kept.count, 1);
    assert_ok(
        warren_rpc_server_open(rig_process(node, "standby"), NULL, operations, &options, &error),
        &error);
    warren_listener_pause(warren_rpc_server_listener(active));
    warren_sleep(4 * GLANCE_MS, NULL);
    warren_listener_resume(warren_rpc_server_listener(active));
    for (int i = 0; i < PREFETCH; i++) {
        tally_await(&kept.count, i + 1);
        warren_reply(kept.requests[i], NULL);
    }
    warren_node_close(caller);
    proxy_close(proxy);
    warren_node_close(node);
}
END_TEST

static int64_t wait_ms;

static void read_wait_limit(void *listener) {
    wait_ms = wait_limit_ms(&((warren_listener *)listener)->consumer);
}

/* Each second hand-back would be a rotation, which new messages overtake. */
START_TEST(waiting_messages_are_handed_back_much_later_where_the_order_matters) {
    queue_options.single_active_consumer = _i;
    fill_queue(setups[LIMIT_1], (warren_publisher_options){0});
    loop_call(&node->loop, read_wait_limit, warren_subscriber_listener(open_idle(node)));
    ck_assert_int_eq(wait_ms / MS_PER_SECOND, _i ? 20 * 60 : 25);
    warren_node_close(node);
}
END_TEST

START_TEST(pausing_the_single_active_consumer_activates_its_standby) {
    queue_options.single_active_consumer = true;
    fill_queue(setups[LIMIT_1], (warren_publisher_options){0});
    warren_subscriber *active = open_idle(node);
    await_waiting(COUNT - PREFETCH);
    subscribe(node, acknowledge, (warren_subscriber_options){0});
    warren_listener_pause(warren_subscriber_listener(active));
    tally_await(&done, COUNT);
    warren_node_close(node);
}
END_TEST

enum in_place { SINGLE_ACTIVE, ORDERED, EXISTING, IN_PLACE_COUNT };

START_TEST(what_a_limit_of_0_drops_on_its_return_in_place_is_published_again) {
    queue_options.single_active_consumer = _i == SINGLE_ACTIVE;
    fill_queue(setups[LIMIT_0], (warren_publisher_options){.ordered = true});
    for (int i = 1; i <= 3; i++) {
        warren_node *worker = rig_node_at(url(), NULL);
        const warren_subscriber_options options = {
            .queue = _i == EXISTING
                         ? plain_queue(worker, "jobs", &(warren_queue_options){.existing = true})
                         : queue_on(worker),
            .prefetch = PREFETCH,
            .dispatch.ordered = _i == ORDERED,
        };
        assert_ok(warren_subscriber_open(rig_idle_process(worker, "idle"), NULL, acknowledge,
                                         &options, &error),
                  &error);
        warren_node_close(worker);
        ck_assert_int_eq(rig_logged("are published again"), i);
    }
    expect_each_once();
    warren_node_close(node);
}
END_TEST

START_TEST(an_ordered_listener_that_shares_its_queue_sends_copies) {
    fill_queue(setups[LIMIT_0], (warren_publisher_options){.ordered = true});
    warren_subscriber *other = open_idle(node);
    await_waiting(COUNT - PREFETCH);
    const warren_subscriber_options options = {.queue = jobs, .dispatch.ordered = true};
    warren_subscriber *ordered =
        warren_subscriber_open(rig_idle_process(node, "idle"), NULL, acknowledge, &options, &error);
    await_waiting(0);
    warren_subscriber_close(ordered);
    warren_subscriber_close(other);
    expect_each_once();
    warren_node_close(node);
}
END_TEST

START_TEST(a_close_leaves_the_rotation_of_a_long_queue_to_its_successor) {
    enum { LONG = 2500 };
    queue_options.single_active_consumer = true;
    fill_queue((struct setup){"limit5"}, (warren_publisher_options){0});
    numbers_publish(numbers_publisher(node, "job.new", NULL), NULL, COUNT + 1, LONG);
    warren_subscriber_close(open_idle(node));
    warren_subscriber_close(open_idle(node));
    warren_subscriber *looking =
        subscribe(node, NULL, (warren_subscriber_options){.dispatch.delivery_limit = 5});
    warren_delivery *first = numbers_pull(looking, 1);
    int64_t returns = 0;
    warren_message_header_integer(warren_delivery_message(first), "x-delivery-count", &returns);
    ck_assert_int_eq(returns, 2);
    warren_ack(first);
    warren_subscriber_close(looking);
    numbers_expect(open_idle(node), 2, LONG);
    ck_assert_int_eq(rig_logged("are published again"), 0);
    warren_node_close(node);
}
END_TEST

static void requeue_in_order(warren_delivery *delivery, void *state) {
    ck_assert_int_eq(number_in(delivery), tally_count(&done) + 1);
    requeue_at_first(delivery, state);
}

START_TEST(an_ordered_listener_keeps_its_order_through_requeues) {
    fill_queue(setups[LIMIT_0], (warren_publisher_options){.ordered = true});

    subscribe(node, requeue_in_order, (warren_subscriber_options){.dispatch.ordered = true});
    tally_await(&done, COUNT);
    warren_node_close(node);
}
END_TEST

START_TEST(with_a_stated_limit_messages_keep_their_place_until_they_near_it) {
    enum { LIMIT = 5 };
    const warren_subscriber_options options = {.dispatch.delivery_limit = LIMIT};
    fill_queue((struct setup){"limit5"}, (warren_publisher_options){0});
    /* The fifth return would leave no room for a failure. */
    const int returns = LIMIT - 1 + _i;
    for (int i = 0; i < returns; i++) {
        warren_subscriber *subscriber = subscribe(node, NULL, options);
        await_waiting(COUNT - PREFETCH);
        warren_subscriber_close(subscriber);
        await_waiting(COUNT);
    }
    warren_subscriber *subscriber = subscribe(node, NULL, options);
    warren_delivery *first = numbers_pull(subscriber, returns < LIMIT ? 1 : PREFETCH + 1);
    acknowledge(first, NULL);
    warren_ack(first);
    warren_subscriber_close(subscriber);
    expect_each_once();
    warren_node_close(node);
}
END_TEST

/* No message can go back in place, so a close that rotated until one could would never end. */
START_TEST(with_a_stated_limit_of_1_a_single_active_consumer_closes_and_loses_nothing) {
    queue_options.single_active_consumer = true;
    fill_queue(setups[LIMIT_0], (warren_publisher_options){0});
    for (int i = 0; i < 3; i++) {
        warren_node *worker = rig_node_at(url(), NULL);
        subscribe(worker, NULL, (warren_subscriber_options){.dispatch.delivery_limit = 1});
        await_waiting(COUNT - PREFETCH);
        warren_node_close(worker);
    }
    expect_each_once();
    warren_node_close(node);
}
END_TEST

/* ---- Failures ---- */

START_TEST(lost_connections_do_not_add_up) {
    fill_queue(setups[_i], (warren_publisher_options){0});
    struct proxy *proxy = proxy_open(url());
    warren_node *worker = eager_node(proxy_url(proxy), NULL);
    /* All of them are in its prefetch, so that each cut counts against each. */
    warren_subscriber *subscriber =
        subscribe_with(worker, NULL, NULL,
                       &(warren_subscriber_options){.queue = queue_on(worker), .prefetch = COUNT});
    for (int i = 0; i < ROUNDS; i++) {
        warren_delivery *held[COUNT];
        for (int pulled = 0; pulled < COUNT; pulled++)
            assert_ok((held[pulled] = warren_pull(subscriber, PATIENCE_MS, &error)), &error);
        const uint64_t connections = warren_node_get_stats(worker).connections;
        proxy_cut(proxy);
        assert_eventually(warren_node_get_stats(worker).connections > connections);
        for (int pulled = 0; pulled < COUNT; pulled++)
            warren_requeue(held[pulled]); /* Its channel is gone, so this only frees it. */
    }
    warren_node_close(worker);
    proxy_close(proxy);
    subscribe(node, acknowledge, (warren_subscriber_options){0});
    tally_await(&done, COUNT);
    warren_node_close(node);
}
END_TEST

static struct tally deaths;

static void die_on_poison(warren_delivery *delivery, void *proxy) {
    if (number_in(delivery) != POISON) {
        acknowledge(delivery, NULL);
        return;
    }
    proxy_refuse(proxy, true);
    proxy_cut(proxy);
    tally_add(&deaths);
}

static bool is_poison(const warren_dead_letter *letter, void *state) {
    ck_assert_int_eq(json_integer_value(warren_message_json(letter->message, NULL)), POISON);
    ck_assert_ptr_nonnull(strstr(letter->reason, "worker died"));
    return true;
}

START_TEST(a_message_that_crashes_workers_is_a_dead_letter_before_the_broker_drops_it) {
    fill_queue(setups[_i], (warren_publisher_options){0});
    for (long workers = 1; rig_queue_length(node, "dead.jobs") < 1; workers++) {
        ck_assert_int_lt(workers, ROUNDS);
        struct proxy *proxy = proxy_open(url());
        warren_node *worker =
            rig_node_at(proxy_url(proxy), &(warren_node_options){.close_timeout_ms = 1000});
        warren_process *process = rig_idle_process(worker, "worker");
        const warren_subscriber_options options = {.queue = queue_on(worker), .state = proxy};
        assert_ok(warren_subscriber_open(process, NULL, die_on_poison, &options, &error), &error);
        assert_ok(warren_process_start(process, &error), &error);
        assert_eventually(tally_count(&deaths) >= workers ||
                          rig_queue_length(node, "dead.jobs") > 0);
        warren_node_close(worker);
        proxy_close(proxy);
    }
    assert_ok(warren_dead_letters_list(node, "jobs", is_poison, NULL, &error), &error);
    subscribe(node, acknowledge, (warren_subscriber_options){0});
    tally_await(&done, COUNT - 1);
    warren_node_close(node);
}
END_TEST

START_TEST(a_node_that_only_consumes_drains_redeliveries_during_an_alarm) {
    fill_queue(setups[STOCK], (warren_publisher_options){0});
    struct proxy *proxy = proxy_open(url());
    warren_node *dying = rig_node_at(proxy_url(proxy), NULL);
    open_idle(dying);
    await_waiting(COUNT - PREFETCH);
    proxy_refuse(proxy, true);
    proxy_cut(proxy);
    await_waiting(COUNT);

    broker_ctl(broker, 1, "set_vm_memory_high_watermark", "0", NULL);
    warren_publish(numbers_publisher(node, "other", NULL), NULL, NULL, NULL, NULL);
    await_state(node, WARREN_NODE_BLOCKED);
    warren_node *worker = rig_node_at(url(), NULL);
    subscribe(worker, acknowledge, (warren_subscriber_options){0});
    const bool has_drained = tally_reaches(&done, COUNT, PATIENCE_MS);
    const warren_node_state state = warren_node_get_state(worker, NULL);
    broker_ctl(broker, 1, "set_vm_memory_high_watermark", "0.4", NULL);
    ck_assert(has_drained);
    ck_assert_int_eq(state, WARREN_NODE_CONNECTED);
    warren_node_close(worker);
    warren_node_close(dying);
    proxy_close(proxy);
    warren_node_close(node);
}
END_TEST

START_TEST(copies_use_the_only_connection_if_the_broker_allows_no_other) {
    fill_queue(setups[LIMIT_0], (warren_publisher_options){0});
    struct proxy *proxy = proxy_open(url());
    warren_node *worker = rig_node_at(proxy_url(proxy), NULL);
    proxy_refuse(proxy, true);
    open_idle(worker);
    await_waiting(COUNT - PREFETCH);
    warren_node_close(worker);
    proxy_close(proxy);
    expect_each_once();
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("delivery_limit");
    TCase *tests = test_case(suite, "delivery_limit");
    tcase_add_unchecked_fixture(tests, start_broker, stop_broker);
    tcase_add_loop_test(tests, pauses_of_the_only_subscriber_lose_nothing_and_keep_the_order,
                        LIMIT_0, SETUP_COUNT);
    tcase_add_test(tests, a_paused_subscriber_hands_back_once_there_is_another);
    tcase_add_loop_test(tests, closing_loses_nothing_even_with_deliveries_on_their_way, LIMIT_0,
                        SETUP_COUNT);
    tcase_add_test(tests, a_handler_that_closes_its_node_loses_nothing);
    tcase_add_test(tests, closing_loses_no_part_of_a_pack);
    tcase_add_loop_test(tests, a_signed_message_can_be_requeued_any_number_of_times, LIMIT_0,
                        SETUP_COUNT);
    tcase_add_test(tests, a_full_queue_gets_its_messages_back_through_a_retry_queue);
    tcase_add_test(tests, servers_that_pause_and_close_lose_no_request);
    tcase_add_test(tests, a_user_who_cannot_publish_is_warned_and_can_still_requeue);
    /* RabbitMQ 3 itself puts a returned message at the tail of a queue that has no limit. */
    tcase_add_loop_test(tests, a_single_active_queue_keeps_its_order_through_restarts, LIMIT_1,
                        broker_is_at_least(NULL, 4, 0) ? SETUP_COUNT : STOCK);
    tcase_add_loop_test(tests, waiting_messages_are_handed_back_much_later_where_the_order_matters,
                        0, 2);
    tcase_add_test(tests, a_pause_in_a_redelivered_pack_does_not_stall_the_rest);
    tcase_add_test(tests, pausing_the_single_active_consumer_activates_its_standby);
    tcase_add_loop_test(tests, what_a_limit_of_0_drops_on_its_return_in_place_is_published_again, 0,
                        IN_PLACE_COUNT);
    tcase_add_test(tests, an_ordered_listener_that_shares_its_queue_sends_copies);
    tcase_add_test(tests, a_close_leaves_the_rotation_of_a_long_queue_to_its_successor);
    tcase_add_test(tests, an_ordered_listener_keeps_its_order_through_requeues);
    tcase_add_loop_test(tests, with_a_stated_limit_messages_keep_their_place_until_they_near_it, 0,
                        2);
    tcase_add_test(tests,
                   with_a_stated_limit_of_1_a_single_active_consumer_closes_and_loses_nothing);
    tcase_add_loop_test(tests, lost_connections_do_not_add_up, LIMIT_1, SETUP_COUNT);
    tcase_add_loop_test(tests,
                        a_message_that_crashes_workers_is_a_dead_letter_before_the_broker_drops_it,
                        LIMIT_1, SETUP_COUNT);
    tcase_add_test(tests, copies_use_the_only_connection_if_the_broker_allows_no_other);
    tcase_add_test(tests, a_node_that_only_consumes_drains_redeliveries_during_an_alarm);
    return suite;
}
