/* The log, and the text that goes into it and into errors. */
#include "core/error.h"
#include "core/log.h"
#include "core/text.h"
#include "support/harness.h"
#include "support/json_allocator.h"
#include "support/tally.h"

#include <stdio.h>
#include <string.h>
#include <warren/process.h>

static struct tally records;
static struct tally may_go_on;
static char latest[WARREN_ERROR_MESSAGE_SIZE];

static void remember(const warren_log_record *record, void *state) {
    tally_await(&may_go_on, 1);
    text_format(latest, sizeof latest, "%s|%s|%s", warren_log_level_name(record->level),
                record->message, record->conversation ? record->conversation : "");
    tally_add(&records);
}

START_TEST(a_record_is_one_line_whatever_went_into_it) {
    struct log log;
    warren_conversation *about =
        warren_conversation_new(&(warren_conversation_options){.id = "a\rb"}, NULL);
    log_init(&log, remember, NULL, WARREN_LOG_DEFAULT);
    tally_add(&may_go_on);
    log_write(&log, WARREN_LOG_ERROR, about, "%s", "%s\n\x1b[2J \xC3\xA9\xff");
    log_write(&log, WARREN_LOG_INFO, NULL, "too quiet");
    log_close(&log);
    log_write(&log, WARREN_LOG_ERROR, NULL, "too late");
    ck_assert_int_eq(tally_count(&records), 1);
    ck_assert_str_eq(latest, "error|%s\\x0a\\x1b[2J \xC3\xA9\\xff|a\\x0db");
    log_destroy(&log);
    warren_conversation_release(about);
}
END_TEST

START_TEST(a_stuck_callback_blocks_no_writer_and_hears_what_it_missed) {
    struct log log;
    log_init(&log, remember, NULL, WARREN_LOG_DEBUG);
    for (int i = 0; i < 3000; i++)
        log_write(&log, WARREN_LOG_DEBUG, NULL, "%d", i);
    tally_add(&may_go_on);
    log_close(&log);
    ck_assert_int_eq(tally_count(&records), 1024 + 1);
    ck_assert_ptr_nonnull(strstr(latest, "1976 log records were dropped"));
    log_destroy(&log);
}
END_TEST

START_TEST(a_record_becomes_one_line_of_json) {
    use_own_json_allocator();
    char line[WARREN_ERROR_MESSAGE_SIZE] = "";
    FILE *file = fmemopen(line, sizeof line, "w");
    warren_log_json(&(warren_log_record){WARREN_LOG_INFO, 1700000000007, "a \"b\"", "c"}, file);
    fclose(file);
    ck_assert_str_eq(line, "{\"time\":\"2023-11-14T22:13:20.007Z\",\"level\":\"info\","
                           "\"message\":\"a \\\"b\\\"\",\"conversation\":\"c\"}\n");
}
END_TEST

static void remember_source(const warren_log_record *record, void *state) {
    text_format(latest, sizeof latest, "%s|%s|%s|%s", record->process, record->message,
                record->conversation, record->trace_id);
}

START_TEST(a_process_logs_about_a_conversation_at_the_nodes_level) {
    const warren_conversation_options context = {
        .id = "visit", .traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"};
    warren_conversation *about = warren_conversation_new(&context, NULL);
    warren_node *node =
        warren_node_open("mem://log", &(warren_node_options){.log = remember_source}, NULL);
    warren_process *process = warren_process_open(node, "cl\terk", NULL, NULL);
    warren_log_about(process, about, WARREN_LOG_ERROR, "bed %d", 7);
    warren_log_about(process, about, WARREN_LOG_INFO, "too quiet");
    warren_log_about(process, about, WARREN_LOG_NONE, "no level");
    warren_node_close(node);
    ck_assert_str_eq(latest, "cl\\x09erk|bed 7|visit|4bf92f3577b34da6a3ce929d0e0e4736");
    warren_conversation_release(about);
}
END_TEST

START_TEST(text_is_cut_between_characters) {
    static const char *const expected[] = {"a", "a", "a", "a", "a\xF0\x9F\x90\x87"};
    char buffer[sizeof "a1234"];
    ck_assert(!text_format(buffer, (size_t)_i + 2, "%s", "a\xF0\x9F\x90\x87z"));
    ck_assert_str_eq(buffer, expected[_i]);
}
END_TEST

START_TEST(an_error_may_be_made_from_its_own_message) {
    warren_error error;
    error_set(&error, WARREN_TIMEOUT, "slow");
    error_prefix(&error, "call %d", 7);
    warren_error_set(&error, 503, NULL, "gave up: %s", error.message);
    assert_error(&error, WARREN_FAILED, "gave up: call 7: slow");
    ck_assert_str_eq(error.name, "unavailable");
    ck_assert(error.retryable);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("log");
    TCase *tests = test_case(suite, "text");
    tcase_add_test(tests, a_record_is_one_line_whatever_went_into_it);
    tcase_add_test(tests, a_stuck_callback_blocks_no_writer_and_hears_what_it_missed);
    tcase_add_test(tests, a_record_becomes_one_line_of_json);
    tcase_add_test(tests, a_process_logs_about_a_conversation_at_the_nodes_level);
    tcase_add_loop_test(tests, text_is_cut_between_characters, 0, 5);
    tcase_add_test(tests, an_error_may_be_made_from_its_own_message);
    return suite;
}
