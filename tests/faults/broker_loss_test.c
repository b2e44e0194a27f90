/* A broker, or one node of a cluster, is killed under load. */
#include "core/text.h"
#include "support/broker.h"
#include "support/outage.h"
#include "support/roll.h"
#include "support/shortcuts.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_MESSAGES = 1000000,
    MESSAGES_BETWEEN = 1000,
    LONG_KILLS = 5,
    CLUSTER_SIZE = 3,
    URLS_SIZE = 256,
    TIMEOUT_MS = 4 * PATIENCE_MS,
    LIMIT_SECONDS = 280,
};

static const warren_operation operations[] = {{.name = "ask", .handler = agree}, {0}};

/* Publishes on a thread of its own while `harm` runs. */
struct run {
    void (*harm)(struct run *run);
    struct broker *broker;
    int kills;
    warren_node *sender, *receiver;
    warren_publisher *publisher;
    warren_rpc_client *client;
    struct roll roll;
    atomic_bool is_over;
};

static void await_progress(struct run *run) {
    const long confirmed = run->roll.confirmed + MESSAGES_BETWEEN;
    const long handled = run->roll.handled + MESSAGES_BETWEEN;
    assert_eventually(run->roll.confirmed >= confirmed && run->roll.handled >= handled);
}

static void play_part(int index, void *state) {
    struct run *run = state;
    if (index == 0) {
        run->harm(run);
        run->is_over = true;
    }
    while (!run->is_over && roll_publish(&run->roll, run->publisher))
        continue;
}

static void run_scenario(struct run *run, const char *urls, const warren_queue_options *kind) {
    roll_init(&run->roll, MOST_MESSAGES);
    run->sender = eager_node(urls, NULL);
    run->receiver = eager_node(urls, NULL);
    warren_queue *work = plain_queue(run->receiver, "work", kind);
    warren_queue *service =
        warren_queue_open(run->receiver, WARREN_SERVICE_QUEUE, "oracle", kind, NULL);
    subscribe_with(run->receiver, "n", roll_note,
                   &(warren_subscriber_options){.queue = work, .state = &run->roll});
    ck_assert(warren_rpc_server_open(rig_process(run->receiver, "worker"), NULL, operations,
                                     &(warren_rpc_server_options){.queue = service}, NULL));
    const warren_publisher_options options = {
        .persistent = true, .timeout_ms = TIMEOUT_MS, .max_messages = 256};
    run->publisher = numbers_publisher(run->sender, "n", &options);
    run->client = rig_client(warren_basic(run->sender), "oracle");
    ck_assert(warren_call_json(run->client, "ask", json_object(), NULL, NULL) == json_true());

    run_on_threads(2, play_part, run);
    ck_assert_int_eq(roll_await_missing(&run->roll), 0);
    /* A quorum queue goes on counting the consumers of a node that is down. */
    assert_eventually(kind || (stats_of(work).consumers == 1 && stats_of(service).consumers == 1));
    printf("%d kills: %ld confirmed, %ld refused, 0 missing, %ld duplicates\n", run->kills,
           (long)run->roll.confirmed, (long)run->roll.failed, (long)run->roll.duplicates);
    fflush(stdout);
    warren_node_close(run->sender);
    warren_node_close(run->receiver);
    broker_close(run->broker);
    roll_destroy(&run->roll);
}

static void kill_and_restart(struct run *run) {
    warren_subscriber *loner = numbers_puller(run->receiver, "other", NULL);
    warren_publisher *publisher = numbers_publisher(run->receiver, "other", NULL);
    /* RabbitMQ 4.2 writes a new quorum queue's name to disk a moment late. If it is killed before
     * that, the queue never has a leader again, whatever a client does. */
    broker_ctl(run->broker, 1, "eval", "[ok = dets:sync(Table) || Table <- dets:all()].", NULL);
    for (int kill = 1; kill <= run->kills; kill++) {
        await_progress(run);
        broker_kill(run->broker, 1);
        await_state(run->receiver, WARREN_NODE_DISCONNECTED);
        broker_start(run->broker, 1);
        await_state(run->receiver, WARREN_NODE_CONNECTED);
        warren_error error = {0};
        assert_ok(warren_call_json(run->client, "ask", json_object(), NULL, &error), &error);
        assert_eventually(warren_listener_get_stats(warren_subscriber_listener(loner),
                                                    &(warren_queue_stats){0}, NULL));
        numbers_publish(publisher, NULL, kill, kill);
        numbers_expect(loner, kill, kill);
    }
    await_progress(run);
    warren_queue_stats stats = {0};
    ck_assert(warren_listener_get_stats(warren_subscriber_listener(loner), &stats, NULL));
    ck_assert_uint_eq(stats.consumers, 1);
}

START_TEST(after_kill_9_each_subscription_has_one_consumer_and_nothing_confirmed_is_missing) {
    struct run run = {kill_and_restart,
                      broker_open(&(struct broker_options){.production = test_is_production()}),
                      getenv("WARREN_TEST_LONG") ? LONG_KILLS : 1};
    run_scenario(&run, broker_url(run.broker, 1), NULL);
}

/* Everything lives on the first node: both connections, the queues' leaders, the reply queue. */
static void kill_first_node(struct run *run) {
    warren_error error = {0};
    warren_queue *unserved = warren_queue_open(run->sender, WARREN_SERVICE_QUEUE, "unserved",
                                               &(warren_queue_options){.quorum = true}, &error);
    assert_ok(warren_queue_declare(unserved, &error), &error);
    warren_future *orphan =
        warren_call_future(rig_client(warren_basic(run->sender), "unserved"), "ask", NULL,
                           &(warren_call_options){.timeout_ms = TIMEOUT_MS}, &error);
    assert_eventually(stats_of(unserved).messages == 1);

    await_progress(run);
    broker_kill(run->broker, 1);
    assert_eventually(warren_node_get_stats(run->sender).connections > 1 &&
                      warren_node_get_stats(run->receiver).connections > 1);
    await_progress(run);

    ck_assert(!warren_future_wait(orphan, PATIENCE_MS, &error));
    assert_error(&error, WARREN_UNCERTAIN, "its reply queue was lost");
    warren_future_release(orphan);
    error = (warren_error){0};
    assert_ok(warren_call_json(run->client, "ask", json_object(), NULL, &error), &error);
}

START_TEST(clients_of_quorum_queues_move_over_when_a_node_of_three_is_killed) {
    struct run run = {kill_first_node,
                      broker_open(&(struct broker_options){.nodes = CLUSTER_SIZE,
                                                           .production = test_is_production()}),
                      1};
    char urls[URLS_SIZE];
    text_format(urls, sizeof urls, "%s,%s,%s", broker_url(run.broker, 1), broker_url(run.broker, 2),
                broker_url(run.broker, 3));
    run_scenario(&run, urls, &(warren_queue_options){.quorum = true});
}

Suite *test_suite(void) {
    Suite *suite = suite_create("broker_loss");
    TCase *tests = test_case(suite, "restart");
    tcase_set_timeout(tests, LIMIT_SECONDS);
    tcase_add_test(
        tests, after_kill_9_each_subscription_has_one_consumer_and_nothing_confirmed_is_missing);
    if (getenv("WARREN_TEST_LONG")) {
        tests = test_case(suite, "cluster");
        tcase_set_timeout(tests, LIMIT_SECONDS);
        tcase_add_test(tests, clients_of_quorum_queues_move_over_when_a_node_of_three_is_killed);
    }
    return suite;
}
