/* A failed delivery comes again after a pause, and in the end goes to the dead letters. */
#include "retry/jobs.h"

#include <stdlib.h>
#include <warren/security.h>

static struct tally handled;

static void fail_once(warren_delivery *delivery, void *state) {
    if (warren_delivery_attempt(delivery) == 1)
        warren_retry(delivery, "not yet");
    else
        tally_add(&handled);
}

START_TEST(attempts_count_up_after_growing_pauses_and_end_in_the_dead_letters) {
    open_jobs(_i);
    const warren_subscriber_options options = {
        .queue_name = "jobs", .retry = {.attempts = 5, .delay_ms = 30, .max_delay_ms = 100}};
    static const unsigned pauses_ms[] = {0, 30, 60, 100, 100};
    warren_subscriber *subscriber = numbers_puller(node, "job.*", &options);
    const int64_t began_ms = clock_epoch_ms();
    instant failed_at = 0;
    numbers_publish(publisher, NULL, 7, 7);
    for (unsigned attempt = 1; attempt <= 5; attempt++) {
        warren_delivery *delivery = numbers_pull(subscriber, 7);
        ck_assert_uint_eq(warren_delivery_attempt(delivery), attempt);
        /* The broker counts in whole milliseconds. */
        ck_assert(clock_add_ms(clock_now(), 2) >= clock_add_ms(failed_at, pauses_ms[attempt - 1]));
        failed_at = clock_now();
        ck_assert(warren_retry(delivery, "%s", attempt < 5 ? "early" : "the last straw"));
    }
    await_dead(1);
    const struct listing *dead = list_dead(0);
    ck_assert_str_eq(dead->reason, "the last straw");
    ck_assert_str_eq(dead->topic, "job.run");
    ck_assert_str_eq(dead->queue + strlen(test_space()), ".q.jobs");
    ck_assert_uint_eq(dead->attempts, 5);
    ck_assert(dead->time_ms >= began_ms && dead->time_ms <= clock_epoch_ms());
    assert_eventually(rig_logged("the next is in 100 ms") == 2);
    warren_subscriber_close(subscriber);
    ck_assert_int_eq(rig_queue_length(node, "q.jobs"), 0);
}
END_TEST

START_TEST(a_retry_holds_up_no_other_message_and_reaches_no_other_subscriber) {
    open_jobs(_i);
    warren_subscriber *subscriber = pull_jobs(2);
    warren_subscriber *bystander = numbers_puller(node, "#", NULL);
    numbers_publish(publisher, NULL, 1, 2);
    warren_retry(numbers_pull(subscriber, 1), NULL);
    numbers_expect(subscriber, 2, 2);
    numbers_expect(subscriber, 1, 1);
    numbers_publish(publisher, NULL, 3, 3);
    numbers_expect(bystander, 1, 3);
}
END_TEST

START_TEST(an_event_keeps_its_type_id_and_headers_through_retry_and_replay) {
    open_jobs(_i);
    const warren_subscriber_options options = {
        .queue_name = "jobs", .retry = {.attempts = 2, .delay_ms = SHORT_DELAY_MS}};
    warren_subscriber *subscriber = warren_event_subscriber_open(
        warren_basic(node), &(warren_event_filter){0}, NULL, &options, &error);
    warren_publisher *emitter = warren_event_publisher_open(warren_basic(node), NULL, &error);
    warren_message *message = warren_message_from_json(json_integer(1));
    warren_message_set_header(message, "tenant", "blue");
    warren_message_set_header(message, "actor", "ann");
    warren_message_set_id(message, "first");
    assert_ok(warren_emit(emitter, "order.placed", message,
                          &(warren_emit_options){.origin = "shop.eu"}, &error),
              &error);
    for (unsigned round = 0; round < 3; round++) {
        warren_delivery *event = numbers_pull(subscriber, 1);
        ck_assert_uint_eq(warren_delivery_attempt(event), round % 2 + 1);
        ck_assert_str_eq(warren_event_type(event), "order.placed");
        ck_assert_str_eq(warren_event_origin(event), "shop.eu");
        ck_assert_str_eq(warren_event_id(event), "first");
        ck_assert_str_eq(warren_event_actor(event), "ann");
        ck_assert_str_eq(warren_message_header(warren_delivery_message(event), "tenant"), "blue");
        ck_assert_ptr_null(warren_message_header(warren_delivery_message(event), "dead-reason"));
        warren_retry(event, "no");
        if (round == 1) {
            await_dead(1);
            ck_assert_uint_eq(replay_dead(NULL), 1);
        }
    }
}
END_TEST

START_TEST(a_signed_message_verifies_after_a_retry_and_a_replay) {
    static const warren_signing_key keys[] = {{"only", "a secret of at least thirty-two bytes"},
                                              {0}};
    node = rig_node(_i, NULL);
    assert_ok(warren_sign_with(warren_basic(node), keys, NULL, &error), &error);
    publisher = numbers_publisher(node, "job.run", NULL);
    warren_subscriber *subscriber = pull_jobs(2);
    numbers_publish(publisher, NULL, 1, 1);
    warren_retry(numbers_pull(subscriber, 1), "first");
    warren_retry(numbers_pull(subscriber, 1), "second");
    await_dead(1);
    ck_assert_uint_eq(replay_dead(NULL), 1);
    numbers_expect(subscriber, 1, 1);
}
END_TEST

START_TEST(a_private_queue_retries_and_only_logs_what_it_gives_up) {
    open_jobs(_i);
    warren_subscriber *subscriber = numbers_puller(
        node, "job.*",
        &(warren_subscriber_options){.retry = {.attempts = 2, .delay_ms = SHORT_DELAY_MS}});
    numbers_publish(publisher, NULL, 1, 1);
    warren_retry(numbers_pull(subscriber, 1), "first");
    warren_retry(numbers_pull(subscriber, 1), "second");
    assert_eventually(rig_logged("rejected a message for \"job.run\" on attempt 2: second") == 1);
    ck_assert_int_eq(rig_logged("it goes to"), 0);
}
END_TEST

START_TEST(a_private_queue_s_waiting_room_goes_away) {
    open_jobs(_i);
    warren_subscriber *subscriber = numbers_puller(
        node, "job.*",
        &(warren_subscriber_options){
            .retry = {.attempts = 2, .delay_ms = SHORT_DELAY_MS, .dead_letters = "jobs"}});
    numbers_publish(publisher, NULL, 1, 1);
    warren_retry(numbers_pull(subscriber, 1), "first");
    warren_retry(numbers_pull(subscriber, 1), "second");
    await_dead(1);
    char room[NAME_SIZE];
    text_format(room, sizeof room, "retry.%d.%s", SHORT_DELAY_MS, list_dead(0)->queue);
    ck_assert_int_eq(rig_queue_length(node, room), 0);
    warren_subscriber_close(subscriber);
    /* Asking about a queue counts as using it, so there is one look, well after its time. */
    tally_reaches(&handled, 1, 20000);
    ck_assert_int_eq(rig_queue_length(node, room), -1);
}
END_TEST

START_TEST(a_quorum_queue_retries_gives_up_and_takes_a_replay) {
    open_jobs(_i);
    const warren_subscriber_options options = {
        .queue = jobs_queue(WARREN_PLAIN_QUEUE, &(warren_queue_options){.quorum = true}),
        .retry = {.attempts = 2, .delay_ms = SHORT_DELAY_MS}};
    warren_subscriber *subscriber = numbers_puller(node, "job.*", &options);
    numbers_publish(publisher, NULL, 1, 1);
    warren_retry(numbers_pull(subscriber, 1), "first");
    warren_retry(numbers_pull(subscriber, 1), "second");
    await_dead(1);
    ck_assert_uint_eq(replay_dead(NULL), 1);
    numbers_expect(subscriber, 1, 1);
}
END_TEST

START_TEST(a_retained_queue_gets_no_copy_by_retry_or_replay) {
    open_jobs(_i);
    const warren_subscriber_options options = {
        .queue = jobs_queue(WARREN_PLAIN_QUEUE, &(warren_queue_options){.retained = true}),
        .retry = {.delay_ms = 1, .dead_letters = "jobs"}};
    warren_subscriber *subscriber = numbers_puller(node, "job.*", &options);
    numbers_publish(publisher, NULL, 1, 1);
    warren_retry(numbers_pull(subscriber, 1), "no");
    await_dead(1);
    ck_assert(!warren_dead_letters_replay(node, "jobs", NULL, NULL, &error));
    assert_error(&error, WARREN_NOT_FOUND, "names no queue");
    expect_dead(1, 1);
    error = (warren_error){0};
    numbers_publish(publisher, NULL, 2, 2);
    numbers_expect(subscriber, 2, 2);
}
END_TEST

static void hand_to_test(warren_delivery *delivery, void *slot) {
    warren_delivery_defer(delivery);
    *(warren_delivery **)slot = delivery;
    tally_add(&handled);
}

START_TEST(a_deferred_delivery_is_retried_from_another_thread) {
    open_jobs(_i);
    warren_delivery *deferred = NULL;
    handle_jobs(rig_process(node, "worker"), hand_to_test,
                &(warren_subscriber_options){
                    .queue_name = "jobs", .state = &deferred, .retry.delay_ms = SHORT_DELAY_MS});
    numbers_publish(publisher, NULL, 1, 1);
    tally_await(&handled, 1);
    ck_assert(warren_retry(deferred, "later"));
    tally_await(&handled, 2);
    ck_assert_uint_eq(warren_delivery_attempt(deferred), 2);
    ck_assert(warren_reject(deferred, NULL));
    await_dead(1);
    ck_assert_str_eq(list_dead(0)->reason, "no reason was given");
}
END_TEST

enum dispatch_case { POOLED, ORDERED, PACKED, DISPATCH_CASES };

START_TEST(pooled_ordered_and_packed_messages_each_get_their_second_attempt) {
    const enum dispatch_case kind = (enum dispatch_case)(_i / TRANSPORT_COUNT);
    node = rig_node(_i % TRANSPORT_COUNT, NULL);
    publisher = numbers_publisher(
        node, "job.run", &(warren_publisher_options){.ordered = true, .packed = kind == PACKED});
    warren_process *workers[] = {rig_process(node, "one"), rig_process(node, "two"), NULL};
    warren_subscriber *subscriber = handle_jobs(
        rig_process(node, "dealer"), fail_once,
        &(warren_subscriber_options){
            .queue_name = "jobs",
            .retry.delay_ms = SHORT_DELAY_MS,
            .dispatch = {.ordered = kind == ORDERED, .workers = kind == POOLED ? workers : NULL}});
    numbers_publish(publisher, NULL, 1, 100);
    tally_await(&handled, 100);
    warren_subscriber_close(subscriber);
    ck_assert_int_eq(tally_count(&handled), 100);
    assert_eventually(rig_logged("attempt 1 at") == 100);
    ck_assert_int_eq(rig_queue_length(node, "q.jobs"), 0);
}
END_TEST

START_TEST(what_is_not_json_goes_straight_to_the_dead_letters) {
    open_jobs(_i);
    warren_subscriber *subscriber = numbers_puller(
        node, "job.*", &(warren_subscriber_options){.queue_name = "jobs", .json_only = true});
    send_job(NULL, warren_message_from_text("{half"));
    numbers_publish(publisher, NULL, 1, 1);
    numbers_expect(subscriber, 1, 1);
    await_dead(1);
    ck_assert_ptr_nonnull(strstr(list_dead(0)->reason, "JSON"));
    ck_assert_uint_eq(list_dead(0)->attempts, 1);
}
END_TEST

START_TEST(headers_that_leave_no_room_for_a_retry_are_kept_whole_in_the_dead_letters) {
    static char large[63 << 10];
    memset(large, 'x', sizeof large - 1);
    open_jobs(_i);
    warren_subscriber *subscriber = pull_jobs(4);
    warren_message *message = warren_message_from_json(json_integer(1));
    warren_message_set_header(message, "large", large);
    send_job(NULL, message);
    warren_retry(numbers_pull(subscriber, 1), "no");
    await_dead(1);
    ck_assert_uint_eq(replay_dead(NULL), 1);
    warren_delivery *delivery = numbers_pull(subscriber, 1);
    ck_assert_pstr_eq(warren_message_header(warren_delivery_message(delivery), "large"), large);
    warren_ack(delivery);
}
END_TEST

START_TEST(wrong_settings_are_refused) {
    static const struct {
        warren_retry_options retry;
        const char *words;
    } cases[] = {
        {{.crashes = 17}, "the most is 16"},
        {{.delay_ms = UINT32_MAX}, "24 days"},
        {{.delay_ms = 10, .max_delay_ms = 5}, "less than"},
        {{.dead_letters = ""}, "dead letters"},
    };
    open_jobs(ON_MEMORY);
    ck_assert(!warren_subscriber_open(warren_basic(node), "#", NULL,
                                      &(warren_subscriber_options){.retry = cases[_i].retry},
                                      &error));
    assert_error(&error, WARREN_INVALID, cases[_i].words);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("attempts");
    TCase *tests = test_case(suite, "attempts");
    tcase_add_checked_fixture(tests, NULL, close_jobs);
    add_on_both_transports(tests,
                           attempts_count_up_after_growing_pauses_and_end_in_the_dead_letters);
    add_on_both_transports(tests,
                           a_retry_holds_up_no_other_message_and_reaches_no_other_subscriber);
    add_on_both_transports(tests, an_event_keeps_its_type_id_and_headers_through_retry_and_replay);
    add_on_both_transports(tests, a_signed_message_verifies_after_a_retry_and_a_replay);
    add_on_both_transports(tests, a_private_queue_retries_and_only_logs_what_it_gives_up);
    add_on_both_transports(tests, a_quorum_queue_retries_gives_up_and_takes_a_replay);
    add_on_both_transports(tests, a_retained_queue_gets_no_copy_by_retry_or_replay);
    add_on_both_transports(tests, a_deferred_delivery_is_retried_from_another_thread);
    tcase_add_loop_test(tests, pooled_ordered_and_packed_messages_each_get_their_second_attempt, 0,
                        DISPATCH_CASES * TRANSPORT_COUNT);
    add_on_both_transports(tests, what_is_not_json_goes_straight_to_the_dead_letters);
    add_on_both_transports(
        tests, headers_that_leave_no_room_for_a_retry_are_kept_whole_in_the_dead_letters);
    tcase_add_loop_test(tests, wrong_settings_are_refused, 0, 4);
    if (getenv("WARREN_TEST_LONG"))
        add_on_both_transports(tests, a_private_queue_s_waiting_room_goes_away);
    return suite;
}
