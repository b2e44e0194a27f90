/* Delays on a private broker: its limits and policies, and a SIGKILL under load. */
#include "core/clock.h"
#include "core/text.h"
#include "support/broker.h"
#include "support/numbers.h"
#include "support/outage.h"
#include "support/shortcuts.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MESSAGES = 10000,
    LONGEST_MS = 7000,
    MINUTE_MS = 60000,
    NEXT_ATTEMPT_MS = 3 * MINUTE_MS,
    POLL_MS = 10,
    TIMEOUT_MS = 4 * PATIENCE_MS,
    LIMIT_SECONDS = 280,
};

static const char definitions[] =
    "{\"policies\": [{\"vhost\": \"strict\", \"name\": \"all\", \"apply-to\": \"queues\","
    " \"pattern\": \"\", \"priority\": 0, \"definition\": {\"delivery-limit\": 0,"
    " \"dead-letter-exchange\": \"amq.fanout\", \"overflow\": \"reject-publish\"}}],"
    " \"parameters\": [{\"component\": \"vhost-limits\", \"vhost\": \"small\","
    " \"name\": \"limits\", \"value\": {\"max-queues\": 5}}]}";

static struct broker *broker;
static warren_error error;

static void start_broker(void) {
    broker =
        broker_open(&(struct broker_options){.production = test_is_production(),
                                             .vhosts = (const char *[]){"strict", "small", NULL},
                                             .definitions = definitions});
}

static void stop_broker(void) {
    broker_close(broker);
}

static void send_after(warren_publisher *publisher, long number, uint64_t ms) {
    assert_ok(warren_publish_json(publisher, NULL, json_integer(number),
                                  &(warren_publish_options){.delay_ms = ms}, &error),
              &error);
}

/* ---- A SIGKILL ---- */

static struct {
    _Atomic instant due[MESSAGES];
    instant arrived[MESSAGES];
    atomic_long distinct, duplicates, early;
} record;

static void note_arrival(warren_delivery *delivery, void *state) {
    const long number = number_in(delivery);
    const instant now = clock_now();
    record.early += now < record.due[number];
    if (record.arrived[number]) {
        record.duplicates++;
    } else {
        record.arrived[number] = now;
        record.distinct++;
    }
}

static void send_randomly(warren_publisher *publisher, long first, long end, uint64_t *seed) {
    for (long number = first; number < end; number++) {
        const unsigned delay_ms = MS_PER_SECOND + test_random(seed, LONGEST_MS - MS_PER_SECOND);
        record.due[number] = clock_after_ms(delay_ms);
        send_after(publisher, number, delay_ms);
    }
}

/* At the kill, messages wait in every rung, move between them, and are still being published. */
START_TEST(ten_thousand_random_delays_all_arrive_and_none_early_across_a_kill) {
    warren_node *receiver = eager_node(broker_url(broker, 1), NULL);
    subscribe_with(receiver, "n", note_arrival,
                   &(warren_subscriber_options){.queue_name = "work", .prefetch = 256});
    const warren_publisher_options options = {.timeout_ms = TIMEOUT_MS};
    warren_node *gone = eager_node(broker_url(broker, 1), NULL);
    uint64_t seed = 1;
    const long before = MESSAGES * 9L / 10;
    warren_node *staying = eager_node(broker_url(broker, 1), NULL);
    warren_publisher *later = numbers_publisher(staying, "n", &options);
    warren_publisher *publisher = numbers_publisher(gone, "n", &options);
    send_randomly(publisher, 0, before, &seed);
    assert_ok(warren_publisher_flush(publisher, &error), &error);
    warren_node_close(gone);
    assert_eventually(record.distinct >= MESSAGES / 20);
    send_randomly(later, before, MESSAGES, &seed);
    broker_kill(broker, 1);
    const long at_kill = record.distinct;
    ck_assert_int_lt(at_kill, before);
    broker_start(broker, 1);
    assert_ok(warren_publisher_flush(later, &error), &error);
    warren_node_close(staying);

    /* What the broker could not forward while it started waits for its next attempt. */
    for (const instant give_up = clock_after_ms(NEXT_ATTEMPT_MS + PATIENCE_MS);
         record.distinct < MESSAGES; warren_sleep(POLL_MS, NULL))
        ck_assert_msg(clock_now() < give_up, "%ld are missing", MESSAGES - record.distinct);
    warren_node_close(receiver);
    ck_assert_int_eq(record.early, 0);
    printf("%ld had arrived at the kill; 0 missing, 0 early, %ld duplicates\n", at_kill,
           (long)record.duplicates);
    fflush(stdout);
}
END_TEST

/* RabbitMQ confirms a message in a new quorum queue before that queue's name is on disk. First the
 * whole ladder is new, and then one rung. */
START_TEST(a_kill_right_after_the_outcome_loses_nothing_from_a_new_queue) {
    warren_node *node = eager_node(broker_url(broker, 1), NULL);
    warren_queue *queue = plain_queue(node, "jobs", NULL);
    warren_publisher *publisher =
        numbers_publisher(node, NULL, &(warren_publisher_options){.queue = queue});
    if (_i) {
        send_after(publisher, 0, 1);
        assert_ok(warren_publisher_flush(publisher, &error), &error);
    }
    send_after(publisher, 1, 5UL * MINUTE_MS); /* Its first rung outlasts a slow restart. */
    assert_ok(warren_publisher_flush(publisher, &error), &error);
    broker_kill(broker, 1);
    broker_start(broker, 1);
    await_state(node, WARREN_NODE_CONNECTED);
    assert_eventually(rig_queue_length(node, "delay.256s") == 1);
    warren_node_close(node);
}
END_TEST

/* ---- Limits and policies ---- */

START_TEST(policies_for_dead_letters_neither_divert_nor_copy_a_message) {
    warren_node *node = rig_node_at(broker_vhost_url(broker, NULL, "strict"), NULL);
    const warren_subscriber_options dropped = {
        .exchange = warren_exchange_open(node, WARREN_FOREIGN_EXCHANGE, "amq.fanout", &error)};
    warren_subscriber *dead = numbers_puller(node, "#", &dropped);
    warren_subscriber *subscriber = numbers_puller(node, "a", NULL);
    const instant due = clock_after_ms(1000);
    send_after(numbers_publisher(node, "a", NULL), 1, 1000);
    numbers_expect(subscriber, 1, 1);
    ck_assert_int_ge(clock_now(), due);
    ck_assert(!warren_pull(dead, GLANCE_MS, NULL));
    warren_node_close(node);
}
END_TEST

START_TEST(at_the_limit_of_queues_only_a_longer_delay_fails) {
    warren_node *node = rig_node_at(broker_vhost_url(broker, NULL, "small"), NULL);
    warren_queue *queue = plain_queue(node, "jobs", NULL);
    warren_publisher *publisher =
        numbers_publisher(node, NULL, &(warren_publisher_options){.queue = queue});
    send_after(publisher, 1, MINUTE_MS);
    ck_assert(!warren_publisher_flush(publisher, &error));
    ck_assert_msg(strstr(error.message, "cannot delay") && strstr(error.message, "queue limit"),
                  "%s", error.message);
    send_after(publisher, 2, 1);
    assert_eventually(stats_of(queue).messages == 1);
    warren_node_close(node);
}
END_TEST

static long held_in(const char *queue) {
    char line[2 * NAME_SIZE];
    text_format(line, sizeof line, "%s\t", queue);
    const char *found =
        strstr(broker_ctl(broker, 1, "list_queues", "name", "messages", NULL), line);
    ck_assert(found);
    return strtol(found + strlen(line), NULL, 10);
}

/* RabbitMQ holds a message that a deleted queue never took, until a new queue confirms it. The turn
 * of the other discard queue comes within 3.5 minutes. */
START_TEST(messages_that_a_deleted_queue_left_in_the_exit_do_not_block_it_for_good) {
    enum { CROWD = 40, TURN_MS = 210000 };
    broker_ctl(broker, 1, "eval",
               "application:set_env(rabbit, dead_letter_worker_publisher_confirm_timeout, 500).",
               NULL);
    warren_node *node = rig_node_at(broker_url(broker, 1), NULL);
    warren_queue *full = plain_queue(
        node, "full", &(warren_queue_options){.max_messages = 1, .refuse_when_full = true});
    assert_ok(warren_queue_declare(full, &error) && warren_queue_bind(full, NULL, "a", &error),
              &error);
    warren_subscriber *subscriber = numbers_puller(node, "b", NULL);
    warren_publisher *publisher = numbers_publisher(node, "a", NULL);
    for (long number = 0; number < CROWD; number++)
        send_after(publisher, number, 1);
    char exit[NAME_SIZE];
    text_format(exit, sizeof exit, "%s.delay.exchange.%s", test_space(), test_space());
    assert_ok(warren_publisher_flush(publisher, &error), &error);
    assert_eventually(held_in(exit) >= CROWD - 2);
    assert_ok(warren_queue_delete(full, NULL, &error), &error);
    warren_publish_json(publisher, "b", json_integer(1), &(warren_publish_options){.delay_ms = 1},
                        &error);
    warren_delivery *delivery = warren_pull(subscriber, TURN_MS, &error);
    assert_ok(delivery, &error);
    warren_ack(delivery);
    warren_node_close(node);
}
END_TEST

/* It comes last, because the broker is told to call itself 3.9.9 from here on. */
START_TEST(rabbitmq_3_9_is_refused_by_name) {
    if (broker_is_at_least(broker, 3, 10))
        broker_ctl(broker, 1, "eval",
                   "application:set_env(rabbit, server_properties, [{version, \"3.9.9\"}]).", NULL);
    warren_node *node = rig_node_at(broker_url(broker, 1), NULL);
    warren_publisher *publisher = numbers_publisher(node, "a", NULL);
    send_after(publisher, 1, MINUTE_MS);
    ck_assert(!warren_publisher_flush(publisher, &error));
    assert_error(&error, WARREN_WRONG_STATE, "needs RabbitMQ 3.10, and the broker is 3.9.");
    ck_assert_int_eq(rig_queue_length(node, "delay.undeliverable"), -1);
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("broker");
    TCase *tests = test_case(suite, "broker");
    tcase_set_timeout(tests, LIMIT_SECONDS);
    tcase_add_unchecked_fixture(tests, start_broker, stop_broker);
    tcase_add_test(tests, ten_thousand_random_delays_all_arrive_and_none_early_across_a_kill);
    tcase_add_loop_test(tests, a_kill_right_after_the_outcome_loses_nothing_from_a_new_queue, 0,
                        getenv("WARREN_TEST_LONG") ? 2 : 1);
    tcase_add_test(tests, policies_for_dead_letters_neither_divert_nor_copy_a_message);
    tcase_add_test(tests, at_the_limit_of_queues_only_a_longer_delay_fails);
    if (getenv("WARREN_TEST_LONG"))
        tcase_add_test(tests,
                       messages_that_a_deleted_queue_left_in_the_exit_do_not_block_it_for_good);
    tcase_add_test(tests, rabbitmq_3_9_is_refused_by_name);
    return suite;
}
