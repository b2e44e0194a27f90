/* A broker's limits on channels, connections, queues and topics. Only what is too many may fail.
 * Each test has a user or a vhost of its own, because the broker is slow to stop counting. */
#include "channel/node.h"
#include "production/health_page.h"
#include "support/broker.h"
#include "support/numbers.h"
#include "support/outage.h"
#include "support/shortcuts.h"

enum { CHANNELS = 8, NODE_CHANNELS = 40, MOST_LISTENERS = 50 };

#define USER(name, limits)                                                                         \
    "{\"name\": \"" name "\", \"password\": \"p\", \"tags\": \"\", \"limits\": {" limits "}}"
#define PERMIT(name)                                                                               \
    "{\"user\": \"" name "\", \"vhost\": \"/\", \"configure\": \".*\", \"read\": \".*\","          \
    " \"write\": \".*\"}"
#define FEW_CHANNELS "\"max-channels\": 8"

static struct broker *broker;
static warren_error error;
static warren_subscriber *listeners[MOST_LISTENERS];
static struct tally handled[MOST_LISTENERS];

static void open_broker(void) {
    static const char *const node_limits[] = {"channel_max_per_node = 40",
                                              "consumer_max_per_channel = 1", NULL};
    /* clang-format off */
    static const char definitions[] =
        "{\"users\": ["
            USER("one", FEW_CHANNELS) "," USER("two", FEW_CHANNELS) ","
            USER("offline", FEW_CHANNELS) "," USER("shared", FEW_CHANNELS) ","
            USER("pool", "\"max-channels\": 3") "," USER("pair", "\"max-connections\": 2") ","
            USER("cut", FEW_CHANNELS) "," USER("picky", "") "," USER("shy", "") ","
            USER("early", FEW_CHANNELS) "," USER("late", FEW_CHANNELS) ","
            USER("single", "\"max-connections\": 1") "],"
        " \"permissions\": ["
            PERMIT("one") "," PERMIT("two") "," PERMIT("offline") "," PERMIT("shared") ","
            PERMIT("pool") "," PERMIT("pair") "," PERMIT("cut") "," PERMIT("picky") ","
            PERMIT("early") "," PERMIT("late") "," PERMIT("single") "," PERMIT("shy") "],"
        " \"topic_permissions\": [{\"user\": \"picky\", \"vhost\": \"/\", \"exchange\": \"topics\","
        "   \"write\": \".*\", \"read\": \"^open\"},"
        "   {\"user\": \"shy\", \"vhost\": \"/\", \"exchange\": \"whispers\","
        "   \"write\": \"^open\", \"read\": \".*\"}],"
        " \"parameters\": [{\"component\": \"vhost-limits\", \"vhost\": \"small\","
        "   \"name\": \"limits\", \"value\": {\"max-queues\": 3}}]}";
    /* clang-format on */
    broker = broker_open(&(struct broker_options){
        .config = broker_is_at_least(NULL, 4, 0) ? node_limits : NULL,
        .vhosts = (const char *const[]){"small", NULL},
        .definitions = definitions,
    });
}

static void close_broker(void) {
    broker_close(broker);
}

static const char *url_of(const char *login) {
    return broker_vhost_url(broker, login, "/");
}

/* Rejects the number 0. */
static void handle(warren_delivery *delivery, void *tally) {
    if (number_in(delivery) == 0)
        warren_reject(delivery, "zero");
    tally_add(tally);
}

static bool open_listener(warren_node *node, int index) {
    char name[NAME_SIZE];
    text_format(name, sizeof name, "jobs%d", index);
    const warren_subscriber_options options = {.queue_name = name, .state = &handled[index]};
    error = (warren_error){0};
    listeners[index] = warren_subscriber_open(warren_basic(node), "job", handle, &options, &error);
    return listeners[index] != NULL;
}

/* The broker counts channels by their events, each in a process of its own, and lets too many in
 * until those have run. RabbitMQ 3.10 keys them by number, so when a number is used again at once,
 * two events race and the count stays wrong. There the channels are therefore counted again. */
#define AWAIT_EVENTS                                                                               \
    "gen_event:which_handlers(rabbit_event), T = rabbit_channel_tracking,"                         \
    "[receive {'DOWN', M, _, _, _} -> ok end || P <- processes(),"                                 \
    " process_info(P, initial_call) == {initial_call, {T, handle_cast, 1}},"                       \
    " M <- [monitor(process, P)]]"

static void await_channel_count(void) {
    static const char count_again[] = AWAIT_EVENTS
        ", {atomic, ok} = mnesia:clear_table(T:tracked_channel_table_name_for(node())),"
        "{atomic, ok} = mnesia:clear_table(T:tracked_channel_per_user_table_name_for(node())),"
        "[catch T:handle_cast({channel_created,"
        "   rabbit_channel:info(C, [pid, name, connection, user, vhost])})"
        " || C <- rabbit_channel:list_local()].";
    broker_ctl(broker, 1, "eval",
               broker_is_at_least(broker, 3, 11) ? AWAIT_EVENTS "." : count_again, NULL);
}

/* Opens `count` listeners. One more must fail, and `error` says why. */
static void fill_with_listeners(warren_node *node, int count) {
    for (int i = 0; i < count; i++)
        assert_ok(open_listener(node, i), &error);
    await_channel_count();
    ck_assert(!open_listener(node, count));
}

static void assert_all_receive(warren_publisher *publisher, int count, long number) {
    long before[MOST_LISTENERS];
    for (int i = 0; i < count; i++)
        before[i] = tally_count(&handled[i]);
    numbers_publish(publisher, NULL, number, number);
    for (int i = 0; i < count; i++)
        tally_await(&handled[i], before[i] + 1);
}

/* ---- Channels ---- */

START_TEST(only_the_listener_past_a_users_channels_fails) {
    const int connections = 1 + _i;
    warren_node *node = eager_node(url_of(_i ? "two:p" : "one:p"),
                                   &(warren_node_options){.separate_publishing = _i});
    open_monitor(node);
    const int count = CHANNELS - connections;
    fill_with_listeners(node, count);
    assert_error(&error, WARREN_FULL, "maximum allowed user limit of");
    ck_assert(!open_listener(node, count));
    assert_error(&error, WARREN_FULL, "no more than 8 channels");

    warren_publisher *publisher = numbers_publisher(node, "job", NULL);
    assert_all_receive(publisher, count, 0);
    assert_eventually(rig_queue_length(node, "dead.jobs0") == 1);
    ck_assert_int_eq(get_page("/health"), 200);

    warren_subscriber_close(listeners[count - 1]);
    assert_ok(open_listener(node, count - 1), &error);
    assert_all_receive(publisher, count, 1);

    error = (warren_error){0};
    ck_assert(!warren_call(rig_client(warren_basic(node), "desk"), "ask", NULL, NULL, &error));
    ck_assert_int_ne(error.kind, WARREN_TIMEOUT);
    await_unhealthy(".reply.");
    error = (warren_error){0};
    ck_assert(!warren_call(rig_client(warren_basic(node), "desk"), "ask", NULL, NULL, &error));
    assert_error(&error, WARREN_FULL, "no channel for replies");
    ck_assert_uint_eq(warren_node_get_stats(node).connections, (uint64_t)connections + 1);
    warren_node_close(node);
}
END_TEST

START_TEST(a_listener_opened_offline_starts_once_there_is_room) {
    struct proxy *proxy = proxy_open(url_of("offline:p"));
    warren_node *node = eager_node(proxy_url(proxy), NULL);
    open_monitor(node);
    const int count = CHANNELS - 1;
    fill_with_listeners(node, count);
    outage_begin(proxy, node);
    assert_ok(open_listener(node, count) && open_listener(node, count + 1), &error);
    await_channel_count(); /* The lost connection's channels must not cost the next one. */
    outage_finish(proxy, node);
    const uint64_t connections = warren_node_get_stats(node).connections;
    await_unhealthy("the listener \"jobs8\" cannot consume");
    assert_page_has("no more than 8 channels");
    warren_publisher *publisher = numbers_publisher(node, "job", NULL);
    assert_all_receive(publisher, count, 1);

    warren_subscriber_close(listeners[0]);
    assert_eventually(get_page("/health") == 503 && !strstr(page, "jobs7"));
    broker_ctl(broker, 1, "set_user_limits", "offline", "{\"max-channels\": 12}", NULL);
    assert_eventually(get_page("/health") == 200);
    numbers_publish(publisher, NULL, 2, 2);
    tally_await(&handled[count], 1);
    tally_await(&handled[count + 1], 1);
    ck_assert_uint_eq(warren_node_get_stats(node).connections, connections);
    warren_node_close(node);
    proxy_close(proxy);
}
END_TEST

START_TEST(channels_that_another_program_gives_up_are_found) {
    warren_node *other = eager_node(url_of("shared:p"), NULL);
    numbers_puller(other, "other", NULL);
    numbers_puller(other, "other", NULL);
    warren_node *node = eager_node(url_of("shared:p"), NULL);
    const int count = 4;
    fill_with_listeners(node, count);
    assert_error(&error, WARREN_FULL, "no more than 5 channels");
    assert_all_receive(numbers_publisher(node, "job", NULL), count, 1);
    ck_assert_uint_eq(warren_node_get_stats(other).connections, 1);
    warren_node_close(other);
    assert_eventually(open_listener(node, count));
    ck_assert_uint_eq(warren_node_get_stats(node).connections, 2);
    warren_node_close(node);
}
END_TEST

START_TEST(the_listeners_come_back_when_the_broker_drops_a_dead_connections_channels) {
    /* With any room left, the broker may admit all the new channels before it has counted one. */
    enum { COUNT = CHANNELS - 1 };
    struct proxy *proxy = proxy_open(url_of("cut:p"));
    warren_node *node = eager_node(proxy_url(proxy), NULL);
    open_monitor(node);
    for (int i = 0; i < COUNT; i++)
        assert_ok(open_listener(node, i), &error);
    await_channel_count();
    proxy_cut_unnoticed(proxy);
    await_unhealthy("the broker allows this node no more than");
    proxy_notice(proxy);
    assert_eventually(get_page("/health") == 200);
    assert_all_receive(numbers_publisher(node, "job", NULL), COUNT, 1);
    warren_node_close(node);
    proxy_close(proxy);
}
END_TEST

static void publish_many(int index, void *node) {
    warren_publisher *publisher = numbers_publisher(node, "job", NULL);
    for (long round = 0; round < 10; round++)
        numbers_publish(publisher, NULL, 1, 10);
}

START_TEST(senders_take_turns_within_the_limit) {
    warren_node *node = eager_node(url_of("pool:p"), NULL);
    assert_ok(open_listener(node, 0), &error);
    run_on_threads(12, publish_many, node);
    tally_await(&handled[0], 1200);
    assert_ok(open_listener(node, 1), &error);
    ck_assert_uint_le(warren_node_get_stats(node).connections, 2);
    warren_node_close(node);
}
END_TEST

START_TEST(only_the_listener_past_a_nodes_channels_fails) {
    warren_node *node = eager_node(broker_url(broker, 1), NULL);
    const int count = NODE_CHANNELS - 1;
    fill_with_listeners(node, count);
    assert_error(&error, WARREN_FULL, "channels opened on node");
    /* consumer_max_per_channel must not count the cancelled consumer. */
    warren_listener_pause(warren_subscriber_listener(listeners[0]));
    warren_listener_resume(warren_subscriber_listener(listeners[0]));
    assert_all_receive(numbers_publisher(node, "job", NULL), count, 1);
    ck_assert_uint_eq(warren_node_get_stats(node).connections, 2);
    warren_node_close(node);
}
END_TEST

/* ---- Connections ---- */

static void drop_first_connection(void *node) {
    const warren_error reason = {.kind = WARREN_UNREACHABLE, .message = "dropped by the test"};
    connection_give_way(&((warren_node *)node)->connection, &reason);
}

/* RabbitMQ 3.10 makes a user's counter at the first login, and two logins at once can both set it
 * to 1. It then admits one connection too many for good. */
static void create_connection_counter(void) {
    static const char create[] =
        "0 = mnesia:dirty_update_counter("
        "  rabbit_connection_tracking:tracked_connection_per_user_table_name_for(node()),"
        "  <<\"pair\">>, 0).";
    if (!broker_is_at_least(broker, 3, 11))
        broker_ctl(broker, 1, "eval", create, NULL);
}

START_TEST(a_second_connection_that_is_too_many_is_named_and_stops_no_listener) {
    create_connection_counter();
    /* The broker's count of connections lags, so the first stays away for twice this long. */
    const warren_node_options options = {.separate_publishing = true, .reconnect_max_ms = 2000};
    warren_node *node = rig_node_at(url_of("pair:p"), &options);
    assert_ok(open_listener(node, 0), &error);
    /* Another program takes the place of the connection that the listener was on. */
    loop_call(&node->loop, drop_first_connection, node);
    warren_node *other = NULL;
    assert_eventually((other = warren_node_open(url_of("pair:p"), NULL, NULL)));
    warren_node *bystander = rig_node_at(broker_url(broker, 1), NULL);
    assert_all_receive(numbers_publisher(bystander, "job", NULL), 1, 1);
    warren_node_close(bystander);
    warren_error cause = {0};
    assert_eventually(warren_node_get_state(node, &cause) == WARREN_NODE_DISCONNECTED &&
                      strstr(cause.message, "the second connection, for publishing"));
    assert_error(&cause, WARREN_UNREACHABLE, "user connection limit (2) is reached");
    warren_node_close(other);
    await_state(node, WARREN_NODE_CONNECTED);
    warren_node_close(node);
}
END_TEST

/* ---- The connection that is opened on demand, for a quorum queue's copies ---- */

static struct tally requeued;

static void requeue_once(warren_delivery *delivery, void *unused) {
    if (warren_delivery_is_redelivered(delivery))
        tally_add(&requeued);
    else
        warren_requeue(delivery);
}

static warren_subscriber *open_requeuer(warren_node *node) {
    const warren_subscriber_options options = {
        .queue = plain_queue(node, "copied", &(warren_queue_options){.quorum = true})};
    warren_subscriber *subscriber =
        warren_subscriber_open(warren_basic(node), "copy", requeue_once, &options, &error);
    assert_ok(subscriber, &error);
    return subscriber;
}

static void cause_a_copy(void) {
    const long before = tally_count(&requeued);
    warren_node *bystander = rig_node_at(broker_url(broker, 1), NULL);
    numbers_publish(numbers_publisher(bystander, "copy", NULL), NULL, 1, 1);
    tally_await(&requeued, before + 1);
    warren_node_close(bystander);
}

static void assert_second_is_given_up(void *node) {
    const struct connection *second = &((warren_node *)node)->second.connection;
    ck_assert(second->loop && !second->transport && !timer_is_set(&second->timer));
}

START_TEST(the_connection_for_copies_leaves_its_channel_to_a_listener) {
    const bool copies_first = _i;
    warren_node *node = eager_node(url_of(copies_first ? "early:p" : "late:p"), NULL);
    open_requeuer(node);
    if (copies_first)
        cause_a_copy();
    const int count = CHANNELS - 2 - copies_first;
    for (int i = 0; i < count; i++)
        assert_ok(open_listener(node, i), &error);
    await_channel_count();
    if (!copies_first) {
        cause_a_copy();
        warren_subscriber_close(listeners[0]);
    }
    assert_eventually(open_listener(node, count));
    warren_node_close(node);
}
END_TEST

START_TEST(a_refused_connection_for_copies_is_named_and_not_tried_for_ever) {
    warren_node *node = eager_node(url_of("single:p"), NULL);
    open_requeuer(node);
    cause_a_copy();
    loop_call(&node->loop, assert_second_is_given_up, node);
    assert_eventually(rig_logged("has no second connection for copies") == 1);
    warren_node_close(node);
}
END_TEST

static void assert_first_has_not_published(void *node) {
    ck_assert(!((warren_node *)node)->connection.has_published);
}

START_TEST(the_connection_for_copies_goes_to_the_url_that_works) {
    char urls[2 * NAME_SIZE];
    text_format(urls, sizeof urls, "%s,", broker_vhost_url(broker, NULL, "missing"));
    text_format(urls + strlen(urls), NAME_SIZE, "%s", broker_url(broker, 1));
    warren_node *node = eager_node(urls, NULL);
    open_requeuer(node);
    cause_a_copy();
    loop_call(&node->loop, assert_first_has_not_published, node);
    warren_node_close(node);
}
END_TEST

START_TEST(a_close_does_not_wait_for_the_connection_for_copies_during_an_alarm) {
    warren_node *sender = rig_node_at(broker_url(broker, 1), NULL);
    warren_subscriber_close(open_requeuer(sender));
    numbers_publish(numbers_publisher(sender, "copy", NULL), NULL, 1, 1);
    warren_node_close(sender);

    broker_ctl(broker, 1, "set_vm_memory_high_watermark", "0", NULL);
    warren_node *node = rig_node_at(broker_url(broker, 1), NULL);
    open_requeuer(node);
    const bool was_handled = tally_reaches(&requeued, 1, PATIENCE_MS);
    const instant close_timeout = clock_after_ms(PATIENCE_MS);
    warren_node_close(node);
    const bool has_waited = clock_now() >= close_timeout;
    broker_ctl(broker, 1, "set_vm_memory_high_watermark", "0.4", NULL);
    ck_assert(was_handled && rig_logged("has stopped reading"));
    ck_assert(!has_waited);
}
END_TEST

/* ---- Queues ---- */

static void retry_once(warren_delivery *delivery, void *tally) {
    if (warren_delivery_attempt(delivery) == 1)
        warren_retry(delivery, "not yet");
    else
        warren_reject(delivery, "never");
    tally_add(tally);
}

START_TEST(a_limit_on_queues_is_named_wherever_it_is_met_and_loses_nothing) {
    struct proxy *proxy = proxy_open(broker_vhost_url(broker, NULL, "small"));
    warren_node *node = eager_node(proxy_url(proxy), NULL);
    warren_queue *fillers[] = {plain_queue(node, "a", NULL), plain_queue(node, "b", NULL)};
    assert_ok(warren_queue_declare(fillers[0], &error) && warren_queue_declare(fillers[1], &error),
              &error);
    const warren_subscriber_options options = {
        .queue_name = "work", .state = &handled[0], .retry.delay_ms = 100};
    assert_ok(warren_subscriber_open(warren_basic(node), "job", retry_once, &options, &error),
              &error);

    ck_assert(!open_listener(node, 1));
    assert_error(&error, WARREN_FULL, "queue limit in vhost 'small' (3) is reached");
    error = (warren_error){0};
    ck_assert(!warren_queue_declare(plain_queue(node, "c", NULL), &error));
    assert_error(&error, WARREN_FULL, "queue limit in vhost");
    warren_node *caller = eager_node(broker_vhost_url(broker, NULL, "small"), NULL);
    error = (warren_error){0};
    ck_assert(!warren_call(rig_client(warren_basic(caller), "desk"), "ask", NULL, NULL, &error));
    assert_error(&error, WARREN_FULL, "queue limit in vhost");
    warren_node_close(caller);

    numbers_publish(numbers_publisher(node, "job", NULL), NULL, 1, 1);
    assert_eventually(rig_logged(".q.work\" takes it: the broker is at a limit"));
    /* The redelivery's crash mark may take the one free place, which its retry needs. */
    outage_begin(proxy, node);
    warren_node *bystander = rig_node_at(broker_vhost_url(broker, NULL, "small"), NULL);
    assert_ok(warren_queue_delete(plain_queue(bystander, "a", NULL), NULL, &error), &error);
    warren_node_close(bystander);
    warren_queue_close(fillers[0]);
    outage_finish(proxy, node);
    assert_eventually(rig_logged("no room for a crash mark: the broker is at a limit"));
    assert_eventually(rig_logged(".dead.work\" takes it: the broker is at a limit"));
    assert_ok(warren_queue_delete(fillers[1], NULL, &error), &error);
    assert_eventually(rig_queue_length(node, "dead.work") >= 1);
    warren_node_close(node);
    proxy_close(proxy);
}
END_TEST

/* ---- Topics ---- */

START_TEST(a_refused_pattern_is_named_and_holds_up_no_other) {
    struct proxy *proxy = proxy_open(url_of("picky:p"));
    const warren_node_options options = {.space = "topics"};
    warren_node *node = eager_node(proxy_url(proxy), &options);
    open_monitor(node);
    warren_subscriber *subscriber = numbers_puller(node, "open.1", NULL);
    ck_assert(!warren_subscribe(subscriber, "secret.1", &error));
    assert_error(&error, WARREN_DENIED, "access to topic 'secret.1'");
    ck_assert_int_eq(get_page("/health"), 200);

    outage_begin(proxy, node);
    const char *const patterns[] = {"open.2", "secret.2", "open.3", "secret.3", "open.4"};
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
        assert_ok(warren_subscribe(subscriber, patterns[i], &error), &error);
    outage_finish(proxy, node);
    warren_publisher *publisher = numbers_publisher(node, NULL, NULL);
    for (int round = 0; round < 2; round++) {
        numbers_publish(publisher, "open.3", 3, 3);
        numbers_publish(publisher, "open.4", 4, 4);
        numbers_expect(subscriber, 3, 4);
        await_unhealthy("the binding \"secret.2\" of");
        assert_page_has("access to topic 'secret.2'");
        outage_begin(proxy, node);
        outage_finish(proxy, node);
    }
    assert_ok(warren_unsubscribe(subscriber, "open.2", &error), &error);
    await_unhealthy("secret.2");
    broker_ctl(broker, 1, "clear_topic_permissions", "picky", NULL);
    outage_begin(proxy, node);
    outage_finish(proxy, node);
    ck_assert_int_eq(get_page("/health"), 200);
    numbers_publish(publisher, "secret.3", 5, 5);
    numbers_expect(subscriber, 5, 5);
    warren_node_close(node);
    proxy_close(proxy);
}
END_TEST

START_TEST(a_publisher_that_isolates_refusals_fails_one_message_and_keeps_the_order) {
    enum { COUNT = 300, REFUSED = 5 };
    warren_node *node = rig_node_at(url_of("shy:p"), &(warren_node_options){.space = "whispers"});
    warren_subscriber *subscriber =
        warren_subscriber_open(warren_basic(node), "#", NULL, NULL, &error);
    warren_publisher *publisher = warren_publisher_open(
        warren_basic(node), NULL, &(warren_publisher_options){.isolate_refusals = true}, &error);
    for (int i = 1; i <= COUNT; i++)
        assert_ok(warren_publish_json(publisher, i == REFUSED ? "secret" : "open", json_integer(i),
                                      NULL, &error),
                  &error);
    ck_assert(!warren_publisher_flush(publisher, &error));
    assert_error(&error, WARREN_DENIED, "secret");
    for (json_int_t highest = 0; highest < COUNT;) {
        warren_delivery *delivery = warren_pull(subscriber, PATIENCE_MS, &error);
        assert_ok(delivery, &error);
        const json_int_t number = json_integer_value(warren_delivery_json(delivery));
        ck_assert_int_le(number, highest + 1 == REFUSED ? REFUSED + 1 : highest + 1);
        highest = number > highest ? number : highest;
        warren_ack(delivery);
    }
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("limits");
    TCase *tests = test_case(suite, "limits");
    tcase_add_unchecked_fixture(tests, open_broker, close_broker);
    if (test_runs_if(broker_is_at_least(NULL, 4, 0),
                     only_the_listener_past_a_nodes_channels_fails->name, "needs RabbitMQ 4.0"))
        tcase_add_test(tests, only_the_listener_past_a_nodes_channels_fails);
    tcase_add_loop_test(tests, only_the_listener_past_a_users_channels_fails, 0, 2);
    tcase_add_test(tests, a_listener_opened_offline_starts_once_there_is_room);
    tcase_add_test(tests, channels_that_another_program_gives_up_are_found);
    tcase_add_test(tests,
                   the_listeners_come_back_when_the_broker_drops_a_dead_connections_channels);
    tcase_add_test(tests, senders_take_turns_within_the_limit);
    tcase_add_test(tests, a_second_connection_that_is_too_many_is_named_and_stops_no_listener);
    tcase_add_loop_test(tests, the_connection_for_copies_leaves_its_channel_to_a_listener, 0, 2);
    tcase_add_test(tests, a_refused_connection_for_copies_is_named_and_not_tried_for_ever);
    tcase_add_test(tests, the_connection_for_copies_goes_to_the_url_that_works);
    tcase_add_test(tests, a_close_does_not_wait_for_the_connection_for_copies_during_an_alarm);
    tcase_add_test(tests, a_limit_on_queues_is_named_wherever_it_is_met_and_loses_nothing);
    tcase_add_test(tests, a_refused_pattern_is_named_and_holds_up_no_other);
    tcase_add_test(tests, a_publisher_that_isolates_refusals_fails_one_message_and_keeps_the_order);
    return suite;
}
