/* Only a number that was handled is a duplicate. One that was passed over is late. */
#include "receive/jobs.h"
#include "support/proxy.h"

static const warren_ordering_options hasty = {.gap_timeout_ms = 5, .on_gap = note_gap};

static void note_lateness(warren_delivery *delivery, void *state) {
    char word[WORD_SIZE];
    text_format(word, sizeof word, "%s%s",
                (const char *)warren_message_data(warren_delivery_message(delivery)),
                warren_delivery_is_late(delivery) ? "late" : "");
    note(word);
}

static struct test_worker *open_ordered(const warren_ordering_options *ordering, bool accept_late) {
    return open_worker(note_lateness,
                       (warren_subscriber_options){
                           .dispatch = {.ordering = ordering, .accept_late = accept_late},
                       });
}

static warren_ordering_stats stats_of(const struct test_worker *worker) {
    return warren_listener_get_ordering_stats(listener_of(worker));
}

START_TEST(a_skipped_number_goes_to_the_dead_letters_and_can_be_replayed) {
    open_jobs(_i, NULL);
    const struct test_worker *worker = open_ordered(&hasty, false);
    publish_script("1 4");
    assert_journal("1 (2-3) 4");
    publish_script("3 1 4 2 5");
    assert_journal("1 (2-3) 4 5");
    expect_dead_letters("3 2", "late");
    ck_assert_uint_eq(stats_of(worker).late, 2);
    ck_assert_uint_eq(stats_of(worker).duplicates, 2);
    await_length("dead.jobs", 2);
    assert_ok(warren_dead_letters_replay(node, "jobs", NULL, NULL, &error), &error);
    assert_journal("1 (2-3) 4 5 3 2");
}
END_TEST

START_TEST(by_option_the_handler_gets_it_once_marked_as_late) {
    open_jobs(_i, NULL);
    open_ordered(&hasty, true);
    publish_script("1 5");
    assert_journal("1 (2-4) 5");
    publish_script("3 3 2 4 3 6");
    assert_journal("1 (2-4) 5 3late 2late 4late 6");
    ck_assert_int_eq(rig_queue_length(node, "dead.jobs"), -1);
}
END_TEST

static void requeue_if_new(warren_delivery *delivery, void *state) {
    note_lateness(delivery, state);
    if (warren_delivery_is_late(delivery) && !warren_delivery_is_redelivered(delivery))
        warren_requeue(delivery);
}

START_TEST(a_late_message_that_is_requeued_is_late_again) {
    open_jobs(_i, NULL);
    open_worker(requeue_if_new,
                (warren_subscriber_options){.dispatch = {.ordering = &hasty, .accept_late = true}});
    publish_script("2");
    assert_journal("(1-1) 2");
    publish_script("1");
    assert_journal("(1-1) 2 1late 1late");
}
END_TEST

START_TEST(numbers_before_a_late_join_are_late) {
    open_jobs(_i, NULL);
    open_ordered(&(warren_ordering_options){.join_late = true}, false);
    publish_script("7 8 6");
    assert_journal("7 8");
    expect_dead_letters("6", "late");
}
END_TEST

START_TEST(what_the_broker_kept_for_a_dead_connection_is_not_lost) {
    open_jobs(_i, NULL);
    const struct test_worker *worker = open_ordered(&hasty, false);
    publish_script("1");
    assert_journal("1");
    warren_queue_stats queue = {0};
    assert_ok(warren_listener_get_stats(listener_of(worker), &queue, &error), &error);
    faults_cut_unnoticed(worker->faults);
    assert_eventually(warren_listener_get_stats(listener_of(worker), &queue, NULL) &&
                      queue.consumers == 2);
    publish_script("2 3 4 5 6 7");
    assert_eventually(stats_of(worker).delivered == 4);
    faults_notice(worker->faults);
    assert_eventually(stats_of(worker).delivered + stats_of(worker).late == 7);
    ck_assert_uint_ge(stats_of(worker).late, 2);
    await_length("dead.jobs", (long)stats_of(worker).late);
}
END_TEST

START_TEST(a_forged_message_does_not_use_up_its_number) {
    open_jobs(_i, NULL);
    const warren_subscriber_options options = {.json_only = true,
                                               .dispatch = {.ordered = true, .accept_late = true}};
    open_worker(note_lateness, options);
    warren_message *forged = warren_message_from_text("not JSON");
    warren_message_set_header_integer(forged, "seq", 1);
    publish(forged);
    await_length("dead.jobs", 1);
    publish_script("1");
    assert_journal("1late");
}
END_TEST

START_TEST(nor_does_it_while_it_waits_behind_a_gap) {
    open_jobs(_i, NULL);
    const warren_subscriber_options options = {.json_only = true,
                                               .dispatch = {.ordered = true, .accept_late = true}};
    const struct test_worker *worker = open_worker(note_lateness, options);
    warren_message *forged = warren_message_from_text("not JSON");
    warren_message_set_header_integer(forged, "seq", 2);
    publish(forged);
    publish_script("2 2 1");
    assert_journal("1 2late");
    ck_assert_uint_eq(stats_of(worker).duplicates, 1);
    await_length("dead.jobs", 1);
}
END_TEST

/* ---- Requests ---- */

static void tell_lateness(warren_request *request, void *state) {
    warren_reply(request,
                 warren_message_from_text(warren_request_is_late(request) ? "late" : "in turn"));
}

static warren_rpc_client *serve_in_order(bool accept_late) {
    static const warren_operation operations[] = {{"run", NULL, tell_lateness}, {0}};
    const warren_rpc_server_options options = {
        .dispatch = {.ordering = &hasty, .accept_late = accept_late}};
    assert_ok(
        warren_rpc_server_open(rig_process(node, "server"), "jobs", operations, &options, &error),
        &error);
    return rig_client(rig_process(node, "client"), "jobs");
}

static void expect_answer(warren_rpc_client *client, long number, const char *expected) {
    error = (warren_error){0};
    warren_message *reply = warren_call(client, "run", numbered("", number), NULL, &error);
    ck_assert_str_eq(reply ? (const char *)warren_message_data(reply) : error.name, expected);
    ck_assert(reply || error.code == 409);
    warren_message_release(reply);
}

START_TEST(a_late_request_fails_as_late_and_not_as_a_duplicate) {
    open_jobs(_i, NULL);
    warren_rpc_client *client = serve_in_order(false);
    expect_answer(client, 2, "in turn");
    expect_answer(client, 1, "late");
    expect_answer(client, 2, "duplicate");
    expect_dead_letters("1", "late");
}
END_TEST

START_TEST(by_option_a_late_request_is_served) {
    open_jobs(_i, NULL);
    warren_rpc_client *client = serve_in_order(true);
    expect_answer(client, 2, "in turn");
    expect_answer(client, 1, "late");
    ck_assert_int_eq(error.kind, WARREN_OK);
    expect_answer(client, 1, "duplicate");
}
END_TEST

START_TEST(a_request_that_is_sent_again_while_it_waits_gets_its_real_answer) {
    static const warren_operation operations[] = {{"run", NULL, tell_lateness}, {0}};
    static const warren_ordering_options waits = {.policy = WARREN_GAP_WAIT};
    static struct outcome outcome;
    open_jobs(ON_RABBITMQ, NULL);
    warren_listener *listener = warren_rpc_server_listener(
        warren_rpc_server_open(rig_process(node, "server"), "jobs", operations,
                               &(warren_rpc_server_options){.dispatch.ordering = &waits}, &error));
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    warren_node *caller = eager_node(proxy_url(proxy), NULL);
    warren_rpc_client *client = rig_client(rig_process(caller, "client"), "jobs");
    expect_answer(client, 1, "in turn");

    proxy_stall(proxy, PROXY_TO_CLIENT); /* It misses the confirm. */
    assert_ok(
        warren_call_async(client, "run", numbered("", 3), NULL, record_outcome, &outcome, &error),
        &error);
    assert_eventually(warren_listener_get_ordering_stats(listener).held == 1);
    proxy_cut(proxy);
    proxy_stall(proxy, PROXY_NEITHER);
    assert_eventually(warren_listener_get_ordering_stats(listener).duplicates >= 1);
    expect_answer(client, 2, "in turn");
    tally_await(&outcome.done, 1);
    ck_assert_str_eq(outcome.error.kind ? outcome.error.name : outcome.body, "in turn");
    warren_node_close(caller);
    proxy_close(proxy);
}
END_TEST

START_TEST(the_option_needs_an_ordering) {
    open_jobs(ON_MEMORY, NULL);
    const warren_subscriber_options options = {.dispatch.accept_late = true};
    ck_assert(!warren_subscriber_open(rig_process(node, "a"), "a", keep, &options, &error));
    assert_error(&error, WARREN_INVALID, "accept_late needs an ordered listener");
    ck_assert(!warren_delivery_is_late(NULL) && !warren_request_is_late(NULL));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("late");
    TCase *tests = test_case(suite, "late");
    tcase_add_checked_fixture(tests, NULL, close_jobs);
    add_on_both_transports(tests, a_skipped_number_goes_to_the_dead_letters_and_can_be_replayed);
    add_on_both_transports(tests, by_option_the_handler_gets_it_once_marked_as_late);
    add_on_both_transports(tests, a_late_message_that_is_requeued_is_late_again);
    add_on_both_transports(tests, numbers_before_a_late_join_are_late);
    add_on_both_transports(tests, what_the_broker_kept_for_a_dead_connection_is_not_lost);
    add_on_both_transports(tests, a_forged_message_does_not_use_up_its_number);
    add_on_both_transports(tests, nor_does_it_while_it_waits_behind_a_gap);
    add_on_both_transports(tests, a_late_request_fails_as_late_and_not_as_a_duplicate);
    add_on_both_transports(tests, by_option_a_late_request_is_served);
    tcase_add_test(tests, a_request_that_is_sent_again_while_it_waits_gets_its_real_answer);
    tcase_add_test(tests, the_option_needs_an_ordering);
    return suite;
}
