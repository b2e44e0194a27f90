/* RabbitMQ confirms a copy in a new quorum queue before that queue is on disk, so the original has
 * to stay unacknowledged for a while. With a prefetch of 1, the next delivery shows the ack. */
#include "channel/declaration_attempt.h"
#include "retry/jobs.h"
#include "support/broker.h"
#include "support/outage.h"
#include "support/shortcuts.h"

#include <stdlib.h>

enum { RETRY, DEAD_LETTER, KINDS, DELAY_MS = 4000, LIMIT_SECONDS = 120 };

/* Returns once the broker has the ack of the first job. */
static warren_subscriber *fail_first_job(int kind, instant *failed_at) {
    const warren_subscriber_options options = {
        .queue = plain_queue(node, "jobs", &(warren_queue_options){.quorum = true}),
        .prefetch = 1,
        .retry = {.delay_ms = DELAY_MS, .dead_letters = "jobs"},
    };
    warren_subscriber *subscriber = numbers_puller(node, "job.*", &options);
    numbers_publish(publisher, NULL, 1, 2);
    warren_delivery *first = numbers_pull(subscriber, 1);
    *failed_at = clock_now();
    if (kind == RETRY)
        warren_retry(first, "not yet");
    else
        warren_reject(first, "no good");
    warren_ack(numbers_pull(subscriber, 2));
    return subscriber;
}

START_TEST(the_original_waits_until_a_new_quorum_queue_is_on_disk) {
    open_jobs(ON_RABBITMQ);
    instant failed_at = 0;
    fail_first_job(_i, &failed_at);
    ck_assert_int_ge(clock_now(), clock_add_ms(failed_at, QUORUM_QUEUE_SAVE_MS));
    close_jobs();
}
END_TEST

START_TEST(a_kill_right_after_the_ack_loses_nothing) {
    struct broker *broker = broker_open(&(struct broker_options){.production = true});
    node = eager_node(broker_url(broker, 1), NULL);
    publisher = numbers_publisher(node, "job.run", NULL);
    instant failed_at = 0;
    warren_subscriber *subscriber = fail_first_job(_i, &failed_at);
    broker_kill(broker, 1);
    broker_start(broker, 1);
    await_state(node, WARREN_NODE_CONNECTED);
    if (_i == DEAD_LETTER)
        await_dead(1);
    for (long number = 0; _i == RETRY && number != 1;) {
        warren_delivery *delivery = warren_pull(subscriber, PATIENCE_MS, &error);
        assert_ok(delivery, &error);
        number = number_in(delivery);
        warren_ack(delivery);
    }
    close_jobs();
    broker_close(broker);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("new queue");
    TCase *tests = test_case(suite, "ack");
    /* Dead letters have the vhost's default type. */
    tcase_add_loop_test(tests, the_original_waits_until_a_new_quorum_queue_is_on_disk, RETRY,
                        test_is_production() ? KINDS : DEAD_LETTER);
    if (getenv("WARREN_TEST_LONG")) {
        tests = test_case(suite, "kill");
        tcase_set_timeout(tests, LIMIT_SECONDS);
        tcase_add_loop_test(tests, a_kill_right_after_the_ack_loses_nothing, RETRY, KINDS);
    }
    return suite;
}
