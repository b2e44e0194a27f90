/* The faults that tests inject look the same to a node on either transport. */
#include "support/faults.h"
#include "support/numbers.h"
#include "support/shortcuts.h"

static const warren_subscriber_options one_at_a_time = {.queue_name = "jobs", .prefetch = 1};

static struct faults *faults;
static warren_node *victim, *bystander;
static warren_subscriber *puller;
static warren_delivery *held;

/* The victim holds message 1 unacknowledged, and has an exclusive queue. */
static void set_up(int transport) {
    faults = faults_open(transport);
    victim = eager_node(faults_url(faults), &(warren_node_options){.close_timeout_ms = 1});
    bystander = rig_node(transport, NULL);
    numbers_puller(victim, "other", NULL);
    puller = numbers_puller(victim, "job", &one_at_a_time);
    numbers_publish(numbers_publisher(bystander, "job", NULL), NULL, 1, 1);
    held = numbers_pull(puller, 1);
}

static void tear_down(void) {
    ck_assert_uint_eq(warren_node_get_stats(bystander).connections, 1);
    warren_node_close(victim);
    warren_node_close(bystander);
    faults_close(faults);
}

static void expect_redelivery(warren_subscriber *subscriber) {
    warren_delivery *again = numbers_pull(subscriber, 1);
    ck_assert(warren_delivery_is_redelivered(again));
    warren_ack(again);
}

static uint64_t consumers(void) {
    return stats_of(plain_queue(bystander, "jobs", NULL)).consumers;
}

START_TEST(a_cut_drops_later_acknowledgements_and_the_node_reconnects) {
    set_up(_i);
    faults_cut(faults);
    warren_ack(held);
    expect_redelivery(puller);
    ck_assert_uint_eq(warren_node_get_stats(victim).connections, 2);
    tear_down();
}

START_TEST(the_broker_keeps_what_an_unnoticed_cut_left_until_it_notices) {
    set_up(_i);
    faults_cut_unnoticed(faults);
    warren_ack(held);
    assert_eventually(consumers() == 2);
    ck_assert_ptr_null(warren_pull(puller, GLANCE_MS, NULL));
    faults_notice(faults);
    expect_redelivery(puller);
    assert_eventually(consumers() == 1);
    tear_down();
}

START_TEST(an_exclusive_queue_outlasts_its_node_until_the_broker_notices) {
    set_up(_i);
    faults_refuse(faults, true);
    faults_cut_unnoticed(faults);
    warren_ack(held);
    warren_node_close(victim);
    victim = NULL;
    ck_assert_uint_eq(faults_count_queues(_i, bystander, "private."), 1);
    faults_notice(faults);
    assert_eventually(faults_count_queues(_i, bystander, "private.") == 0);
    ck_assert_uint_eq(faults_count_queues(_i, bystander, "q."), 1);
    tear_down();
}

START_TEST(a_crashed_node_stays_away_and_another_gets_its_messages) {
    set_up(_i);
    faults_crash(faults);
    warren_ack(held);
    expect_redelivery(numbers_puller(bystander, "job", &one_at_a_time));
    assert_eventually(rig_logged("trying again") > 2);
    ck_assert_uint_eq(warren_node_get_stats(victim).connections, 1);
    faults_refuse(faults, false);
    await_state(victim, WARREN_NODE_CONNECTED);
    tear_down();
}

Suite *test_suite(void) {
    Suite *suite = suite_create("injected faults");
    TCase *tests = test_case(suite, "faults");
    add_on_both_transports(tests, a_cut_drops_later_acknowledgements_and_the_node_reconnects);
    add_on_both_transports(tests, the_broker_keeps_what_an_unnoticed_cut_left_until_it_notices);
    add_on_both_transports(tests, an_exclusive_queue_outlasts_its_node_until_the_broker_notices);
    add_on_both_transports(tests, a_crashed_node_stays_away_and_another_gets_its_messages);
    return suite;
}
