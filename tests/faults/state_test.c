/* What the application sees of its connection, and how the node finds a broker again. */
#include "channel/status.h"
#include "core/clock.h"
#include "core/text.h"
#include "support/numbers.h"
#include "support/outage.h"
#include "support/shortcuts.h"

#include <string.h>
#include <sys/prctl.h>

enum { URLS_SIZE = 1024, THREAD_NAME_SIZE = 16 };

struct diary {
    struct tally count;
    char states[URLS_SIZE];
    warren_error cause; /* The latest. */
    warren_node_state closes_on;
};

static void write_down(warren_node *node, warren_node_state now, const warren_error *cause,
                       void *state) {
    struct diary *diary = state;
    char thread[THREAD_NAME_SIZE];
    prctl(PR_GET_NAME, thread);
    ck_assert_str_eq(thread, "warren-log");
    ck_assert((cause != NULL) == (now == WARREN_NODE_DISCONNECTED));
    const size_t used = strlen(diary->states);
    text_format(diary->states + used, sizeof diary->states - used, "%s ",
                warren_node_state_name(now));
    if (cause)
        diary->cause = *cause;
    if (diary->closes_on && now == diary->closes_on)
        warren_node_close(node);
    tally_add(&diary->count);
}

START_TEST(each_state_is_reported_in_turn_with_its_cause) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    struct diary diary = {0};
    warren_node *node = eager_node(
        proxy_url(proxy),
        &(warren_node_options){.on_state = write_down, .state = &diary, .separate_publishing = _i});
    ck_assert_int_eq(warren_node_get_state(node, NULL), WARREN_NODE_CONNECTED);
    ck_assert_int_eq(proxy_counts(proxy).open, 1 + _i);

    outage_begin(proxy, node);
    warren_error cause = {0};
    ck_assert_int_eq(warren_node_get_state(node, &cause), WARREN_NODE_DISCONNECTED);
    assert_error(&cause, WARREN_UNREACHABLE, "127.0.0.1");
    assert_eventually(rig_logged("refused") > 2);
    outage_finish(proxy, node);
    ck_assert_uint_eq(warren_node_get_stats(node).connections, _i ? 4 : 2);
    warren_node_close(node);

    ck_assert_str_eq(diary.states, "connecting connected disconnected connected closed ");
    assert_error(&diary.cause, WARREN_UNREACHABLE, "lost the connection");
    assert_eventually(proxy_counts(proxy).open == 0);
    proxy_close(proxy);
}

START_TEST(a_log_of_warnings_shows_the_end_of_an_outage) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    warren_node *node =
        eager_node(proxy_url(proxy), &(warren_node_options){.log_level = WARREN_LOG_WARNING});
    outage_begin(proxy, node);
    outage_finish(proxy, node);
    warren_node_close(node);
    ck_assert_int_gt(rig_logged("trying again"), 0);
    ck_assert_int_eq(rig_logged("connected to"), 1);
    proxy_close(proxy);
}

START_TEST(a_node_that_fails_to_open_never_calls_back) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    proxy_refuse(proxy, true);
    struct diary diary = {0};
    warren_error error = {0};
    const warren_node_options options = {
        .on_state = write_down, .state = &diary, .separate_publishing = _i};
    ck_assert(!warren_node_open(proxy_url(proxy), &options, &error));
    assert_error(&error, WARREN_UNREACHABLE, "refused");
    ck_assert_int_eq(tally_count(&diary.count), 0);
    proxy_close(proxy);
}

START_TEST(the_callback_may_close_its_node) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    struct diary diary = {.closes_on = WARREN_NODE_DISCONNECTED};
    eager_node(proxy_url(proxy), &(warren_node_options){.on_state = write_down, .state = &diary});
    proxy_close(proxy);
    tally_await(&diary.count, 3);
    ck_assert(!tally_reaches(&diary.count, 4, GLANCE_MS));
    ck_assert_str_eq(diary.states, "connecting connected disconnected ");
}

struct sleeper {
    struct tally wake, calls;
    warren_node_state latest;
};

static void oversleep(warren_node *node, warren_node_state now, const warren_error *cause,
                      void *state) {
    struct sleeper *sleeper = state;
    tally_await(&sleeper->wake, 1);
    if (now != WARREN_NODE_CLOSED)
        sleeper->latest = now;
    tally_add(&sleeper->calls);
}

START_TEST(a_stuck_callback_holds_nothing_up_and_then_hears_the_latest) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    struct sleeper sleeper = {0};
    warren_node *node = eager_node(
        proxy_url(proxy), &(warren_node_options){.on_state = oversleep, .state = &sleeper});
    for (int outages = 0; outages < STATUS_MOST_WAITING; outages++) {
        outage_begin(proxy, node);
        outage_finish(proxy, node);
    }
    outage_begin(proxy, node);
    tally_add(&sleeper.wake);
    tally_await(&sleeper.calls, STATUS_MOST_WAITING);
    warren_node_close(node);
    ck_assert_int_eq(sleeper.latest, WARREN_NODE_DISCONNECTED);
    ck_assert_int_le(tally_count(&sleeper.calls), STATUS_MOST_WAITING + 2);
    proxy_close(proxy);
}

START_TEST(a_program_may_start_before_its_broker) {
    static const warren_operation operations[] = {{.name = "ask", .handler = agree}, {0}};
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    proxy_refuse(proxy, true);
    warren_node *node = eager_node(
        proxy_url(proxy), &(warren_node_options){.start_offline = true, .separate_publishing = _i});
    warren_error error = {0};
    warren_publisher *publisher = numbers_publisher(node, "early", NULL);
    warren_subscriber *subscriber = numbers_puller(node, "early", NULL);
    for (int more = 0; more < 10; more++)
        ck_assert(warren_subscribe(subscriber, (char[]){(char)('a' + more), 0}, &error));
    ck_assert(warren_subscribe(subscriber, "last", &error));
    ck_assert(warren_publish_json(publisher, "last", json_integer(1), NULL, &error));
    warren_process *process = rig_process(node, "early");
    rig_server(process, "oracle", operations, NULL);
    struct outcome outcome = {0};
    call_into(rig_client(process, "oracle"), "ask", &outcome);
    await_state(node, WARREN_NODE_DISCONNECTED);

    outage_finish(proxy, node);
    numbers_expect(subscriber, 1, 1);
    expect_result(&outcome, "true");
    warren_node_close(node);
    proxy_close(proxy);
}

START_TEST(it_moves_along_its_list_of_brokers) {
    struct proxy *proxies[3];
    for (size_t i = 0; i < 3; i++)
        proxies[i] = proxy_open(test_url(ON_RABBITMQ));
    char urls[URLS_SIZE];
    text_format(urls, sizeof urls, "%s, %s,%s", proxy_url(proxies[0]), proxy_url(proxies[1]),
                proxy_url(proxies[2]));
    proxy_refuse(proxies[0], true);
    warren_node *node = eager_node(urls, NULL);
    ck_assert_int_eq(proxy_counts(proxies[1]).open, 1);

    proxy_refuse(proxies[0], false);
    proxy_cut(proxies[1]);
    assert_eventually(warren_node_get_stats(node).connections == 2);
    ck_assert_int_eq(proxy_counts(proxies[2]).open, 1);
    proxy_cut(proxies[2]);
    assert_eventually(warren_node_get_stats(node).connections == 3);
    ck_assert_int_eq(proxy_counts(proxies[0]).open, 1);
    warren_node_close(node);
    for (size_t i = 0; i < 3; i++)
        proxy_close(proxies[i]);
}

START_TEST(attempts_grow_further_apart) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    proxy_refuse(proxy, true);
    const instant start = clock_now();
    warren_node *node = rig_node_at(
        proxy_url(proxy), &(warren_node_options){.start_offline = true, .reconnect_min_ms = 10});
    assert_eventually(rig_logged("trying again") >= 6);
    /* At least half of 20, 40, 80, 160 and 320 ms. */
    ck_assert_int_ge(clock_now(), clock_add_ms(start, 310));
    warren_node_close(node);
    proxy_close(proxy);
}

START_TEST(a_silent_link_is_found_by_heartbeat_and_replaced) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    char url[URLS_SIZE];
    text_format(url, sizeof url, "%s%cheartbeat=1", proxy_url(proxy),
                strchr(proxy_url(proxy), '?') ? '&' : '?');
    warren_node *node = eager_node(url, NULL);
    warren_subscriber *subscriber =
        numbers_puller(node, "beat", &(warren_subscriber_options){.queue_name = "beats"});
    warren_publisher *publisher = numbers_publisher(node, "beat", NULL);
    proxy_stall(proxy, PROXY_BOTH);
    warren_error error = {0};
    ck_assert(warren_publish_json(publisher, NULL, json_integer(1), NULL, &error));
    await_state(node, WARREN_NODE_DISCONNECTED);
    assert_eventually(rig_logged("no heartbeat from the broker"));

    proxy_stall(proxy, PROXY_NEITHER);
    assert_ok(warren_publisher_flush(publisher, &error), &error);
    numbers_expect(subscriber, 1, 1);
    warren_node_close(node);
    proxy_close(proxy);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("state");
    TCase *tests = test_case(suite, "states");
    /* With one connection and with two. */
    tcase_add_loop_test(tests, each_state_is_reported_in_turn_with_its_cause, 0, 2);
    tcase_add_test(tests, a_log_of_warnings_shows_the_end_of_an_outage);
    tcase_add_loop_test(tests, a_node_that_fails_to_open_never_calls_back, 0, 2);
    tcase_add_loop_test(tests, a_program_may_start_before_its_broker, 0, 2);
    tcase_add_test(tests, the_callback_may_close_its_node);
    tcase_add_test(tests, a_stuck_callback_holds_nothing_up_and_then_hears_the_latest);
    tests = test_case(suite, "reconnecting");
    tcase_add_test(tests, it_moves_along_its_list_of_brokers);
    tcase_add_test(tests, attempts_grow_further_apart);
    tcase_add_test(tests, a_silent_link_is_found_by_heartbeat_and_replaced);
    return suite;
}
