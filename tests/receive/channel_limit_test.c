/* Crash marks take channels. A user who has too few must still get its messages handled. */
#include "core/text.h"
#include "support/broker.h"
#include "support/numbers.h"
#include "support/outage.h"

enum { LISTENERS = 10 };

static struct broker *broker;

static void open_broker(void) {
    broker = broker_open(NULL);
}

static void close_broker(void) {
    broker_close(broker);
}

static void count(warren_delivery *delivery, void *handled) {
    warren_sleep(GLANCE_MS, NULL);
    tally_add(handled);
}

static warren_node *open_listeners(warren_delivery_handler *handler, void *state) {
    warren_node *node = eager_node(broker_url(broker, 1), NULL);
    warren_process *process = rig_idle_process(node, "worker");
    warren_error error = {0};
    for (int i = 0; i < LISTENERS; i++) {
        char name[NAME_SIZE];
        text_format(name, sizeof name, "jobs%d", i);
        const warren_subscriber_options options = {.queue_name = name, .state = state};
        assert_ok(warren_subscriber_open(process, "job", handler, &options, &error), &error);
    }
    assert_ok(warren_process_start(process, &error), &error);
    return node;
}

START_TEST(a_limit_on_channels_skips_the_check_and_stops_nothing) {
    static struct tally handled;
    warren_node *node = open_listeners(NULL, NULL);
    numbers_publish(numbers_publisher(node, "job", NULL), NULL, 1, 1);
    assert_eventually(rig_queue_length(node, "q.jobs9") == 0);
    warren_node_close(node);
    broker_ctl(broker, 1, "set_user_limits", "guest", "{\"max-channels\":14}", NULL);

    node = open_listeners(count, &handled);
    tally_await(&handled, LISTENERS);
    assert_eventually(rig_logged("counts no crashes while") == 1);
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("channel_limit");
    TCase *tests = test_case(suite, "channel_limit");
    tcase_add_unchecked_fixture(tests, open_broker, close_broker);
    tcase_add_test(tests, a_limit_on_channels_skips_the_check_and_stops_nothing);
    return suite;
}
