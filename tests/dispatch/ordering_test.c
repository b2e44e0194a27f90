/* An ordering with no broker, on a process that the test steps. */
#include "numbered.h"

static warren_process *process;
static warren_ordering *ordering;
static warren_error error;

static void note_message(warren_message *message, void *state) {
    note(warren_message_data(message));
}

static void open_with(warren_ordered_callback *callback, warren_ordering_options options) {
    options.on_gap = note_gap;
    process = rig_idle_process(NULL, "sorter");
    ordering = warren_ordering_open(process, callback, &options, &error);
    assert_ok(ordering, &error);
}

static void close_process(void) {
    warren_process_close(process);
}

static void push(const char *script) {
    for (warren_message *message = NULL; (message = next_in_script(&script));)
        assert_ok(warren_ordering_push(ordering, message, &error), &error);
}

static void step_until(long words) {
    assert_eventually(warren_process_step(process, NULL) && tally_count(&journal.words) >= words);
}

static const struct {
    warren_ordering_options options;
    const char *in;
    const char *out;
} scripts[] = {
    {{0}, "a3 b2 a1 b1 a2", "a1 b1 b2 a2 a3"},
    {{0}, "2 2 1 1 2 3", "1 2 3"},
    {{0}, "2 0 1", "0 1 2"},                                  /* No number. */
    {{0}, "old1 old2 new1 old1 new2", "old1 old2 new1 new2"}, /* Restarted publishers. */
    {{.join_late = true}, "7 9 6 8", "7 8 9"},
    {{.max_messages = 2}, "3 4 6 1 5", "[1-2] 3 4 5 6"},
    {{.max_bytes = 4}, "a2 a3 a4", "[a1-1] a2 a3 a4"},
    {{.max_sources = 2}, "a1 b1 a2 c1 a2 b1", "a1 b1 a2 c1 b1"},
    {{.max_sources = 2}, "a2 b2 c2", "[a1-1] a2"},
    {{.max_messages = 1},
     "9000000000000 9000000000001",
     "[1-8999999999999] 9000000000000 9000000000001"},
};

START_TEST(passes_on_what_the_rules_say) {
    open_with(note_message, scripts[_i].options);
    push(scripts[_i].in);
    assert_journal(scripts[_i].out);
}
END_TEST

static void expect_next(warren_message *message, void *last) {
    if (number_of(message) != ++*(long *)last)
        ck_abort_msg("%ld came out of turn", number_of(message));
}

START_TEST(bridges_a_gap_of_a_thousand_by_default) {
    long last = 0;
    open_with(expect_next, (warren_ordering_options){.state = &last});
    for (long number = 1001; number > 0; number--)
        ck_assert(warren_ordering_push(ordering, numbered("", number), NULL));
    ck_assert_int_eq(last, 1001);
    assert_journal("");
}
END_TEST

START_TEST(a_late_joiner_starts_after_the_timeout_and_drops_latecomers) {
    open_with(note_message, (warren_ordering_options){.gap_timeout_ms = 5});
    push("8 7");
    step_until(3);
    push("3 9");
    assert_journal("(1-6) 7 8 9");
    const warren_ordering_stats stats = warren_ordering_get_stats(ordering);
    ck_assert(stats.delivered == 3 && stats.skipped == 6 && stats.duplicates == 1 &&
              stats.held == 0 && stats.sources == 1);
}
END_TEST

START_TEST(waiting_pushes_back_reports_once_and_takes_the_missing_one) {
    open_with(note_message, (warren_ordering_options){.policy = WARREN_GAP_WAIT,
                                                      .gap_timeout_ms = 1,
                                                      .max_messages = 2,
                                                      .max_sources = 1});
    push("2 3");
    ck_assert(!warren_ordering_push(ordering, numbered("", 4), &error));
    assert_error(&error, WARREN_FULL, "missing message");
    ck_assert(!warren_ordering_push(ordering, numbered("other", 1), &error));
    step_until(1);
    ck_assert(warren_process_step(process, NULL));
    push("1 4");
    assert_journal("(1-1) 1 2 3 4");
}
END_TEST

START_TEST(failing_names_the_gap_and_is_final) {
    open_with(note_message,
              (warren_ordering_options){.policy = WARREN_GAP_FAIL, .gap_timeout_ms = 1});
    push("a1 a4");
    step_until(2);
    ck_assert(!warren_ordering_push(ordering, numbered("a", 2), &error));
    assert_error(&error, WARREN_WRONG_STATE, "2 to 3 of source \"a\"");
    assert_journal("a1 (a2-3)");
    ck_assert_uint_eq(warren_ordering_get_stats(ordering).held, 0);
}
END_TEST

static int64_t number_in_body(warren_message *message, const char **source, void *state) {
    return strtol(warren_message_data(message), NULL, 10);
}

START_TEST(reads_numbers_with_a_function_of_the_users) {
    open_with(note_message, (warren_ordering_options){.number = number_in_body});
    ck_assert(warren_ordering_push(ordering, warren_message_from_text("2|b"), NULL));
    ck_assert(warren_ordering_push(ordering, warren_message_from_text("1|a"), NULL));
    assert_journal("1|a 2|b");
}
END_TEST

static void push_then_close(warren_message *message, void *state) {
    if (number_of(message) == 1)
        push("2");
    note_message(message, state);
    if (number_of(message) == 2)
        warren_ordering_close(ordering);
}

START_TEST(its_callback_may_push_and_close) {
    open_with(push_then_close, (warren_ordering_options){0});
    push("3 1");
    assert_journal("1 2");
}
END_TEST

START_TEST(refuses_a_foreign_thread_and_an_unknown_policy) {
    open_with(note_message, (warren_ordering_options){0});
    ck_assert(warren_process_start(process, NULL));
    ck_assert(!warren_ordering_push(ordering, numbered("", 1), &error));
    assert_error(&error, WARREN_WRONG_STATE, "another thread");
    warren_ordering_options options = {0};
    memset(&options.policy, 1, sizeof options.policy);
    ck_assert(!warren_ordering_open(process, note_message, &options, &error));
    assert_error(&error, WARREN_INVALID, "gap policy");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("ordering");
    TCase *tests = test_case(suite, "standalone");
    tcase_add_checked_fixture(tests, NULL, close_process);
    tcase_add_loop_test(tests, passes_on_what_the_rules_say, 0, LENGTH_OF(scripts));
    tcase_add_test(tests, bridges_a_gap_of_a_thousand_by_default);
    tcase_add_test(tests, a_late_joiner_starts_after_the_timeout_and_drops_latecomers);
    tcase_add_test(tests, waiting_pushes_back_reports_once_and_takes_the_missing_one);
    tcase_add_test(tests, failing_names_the_gap_and_is_final);
    tcase_add_test(tests, reads_numbers_with_a_function_of_the_users);
    tcase_add_test(tests, its_callback_may_push_and_close);
    tcase_add_test(tests, refuses_a_foreign_thread_and_an_unknown_policy);
    return suite;
}
