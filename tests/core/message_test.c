/* Messages: building, faults that stick, copying on send, headers and JSON. */
#include "core/headers.h"
#include "core/limits.h"
#include "core/message.h"
#include "support/harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Takes `message`. */
static void assert_refused(warren_message *message, warren_error_kind kind, const char *words) {
    warren_error error = {0};
    ck_assert(!message_check(message, LIMIT_DEFAULT_BODY_SIZE, &error));
    ck_assert_msg(test_error_is(&error, kind, words), "%s", error.message);
    warren_message_release(message);
}

START_TEST(headers_are_replaced_removed_and_read_by_type) {
    int64_t value = 0;
    warren_message *message = warren_message_from_text("hi");
    warren_message_set_header(message, "a", "first");
    warren_message_set_header(message, "a", "-12");
    warren_message_set_header(message, "b", "12 ");
    warren_message_set_header_integer(message, "c", INT64_MIN);
    ck_assert_str_eq(warren_message_header(message, "a"), "-12");
    ck_assert(warren_message_header_integer(message, "a", &value) && value == -12);
    ck_assert(!warren_message_header_integer(message, "b", &value));
    ck_assert(warren_message_header_integer(message, "c", &value) && value == INT64_MIN);
    ck_assert_ptr_null(warren_message_header(message, "c"));
    warren_message_remove_header(message, "c");
    warren_message_set_header(message, "b", "\xff");
    json_t *headers = warren_message_headers(message);
    json_t *expected = json_pack("{ssss}", "a", "-12", "b", "\xEF\xBF\xBD");
    ck_assert(json_equal(headers, expected));
    json_decref(headers);
    json_decref(expected);
    warren_message_release(message);
}
END_TEST

START_TEST(a_message_remembers_the_first_thing_that_went_wrong) {
    static char text[LIMIT_HEADERS_SIZE];
    memset(text, 'x', sizeof text - 1);
    warren_message *message = warren_message_from_text("hi");
    ck_assert(!warren_message_set_header(message, text, "value"));
    ck_assert(!warren_message_set_header(message, "name", NULL));
    assert_refused(message, WARREN_TOO_LARGE, "name is over 255");

    message = warren_message_from_text("hi");
    warren_message_set_header(message, "name", text);
    assert_refused(message, WARREN_TOO_LARGE, "the headers have");
    assert_refused(warren_message_from_bytes("", 0, text), WARREN_TOO_LARGE, "content type");
    assert_refused(warren_message_from_bytes(NULL, 1, NULL), WARREN_INVALID, "body is NULL");
    assert_refused(warren_message_from_bytes("", SIZE_MAX, NULL), WARREN_TOO_LARGE, "512 MiB");
    assert_refused(warren_message_from_json(json_real(NAN)), WARREN_INVALID, "NaN");
}
END_TEST

START_TEST(the_brokers_routing_headers_cannot_hold_text) {
    warren_message *message = warren_message_from_text("hi");
    ck_assert(warren_message_set_header(message, "Cc", "ada"));
    ck_assert(!warren_message_set_header(message, _i ? "BCC" : "CC", "ada"));
    assert_refused(message, WARREN_INVALID, "CC and BCC");
}
END_TEST

START_TEST(sending_a_shared_message_freezes_it_and_shares_its_body) {
    warren_message *original = warren_message_from_text("hi");
    warren_message_set_header(original, HEADER_ACTOR, "ada");
    warren_message *sent = message_for_sending(warren_message_ref(original));
    ck_assert_ptr_ne(sent, original);
    ck_assert(!warren_message_set_header(original, "late", "change"));
    ck_assert(!warren_message_set_body(original, "x", 1, NULL));
    ck_assert_ptr_eq(warren_message_data(sent), warren_message_data(original));
    warren_message_release(original);
    ck_assert_str_eq(warren_message_data(sent), "hi");
    ck_assert_str_eq(warren_message_header(sent, HEADER_ACTOR), "ada");
    ck_assert_ptr_eq(message_for_sending(sent), sent);
    warren_message_release(sent);
}
END_TEST

START_TEST(a_message_that_is_sent_on_leaves_its_last_trip_behind) {
    warren_message *received = warren_message_from_text("hi");
    warren_message_set_header(received, HEADER_ACTOR, "ada");
    warren_message_set_header(received, "own", "kept");
    warren_message_set_id(received, "7");
    message_set_list(received, "CC", (const char *[]){"another queue", NULL});
    message_set_text(received, PROPERTY_REPLY_TO, "elsewhere");
    message_seal(received);
    warren_message *sent = message_for_sending(received);
    ck_assert_ptr_null(warren_message_header(sent, HEADER_ACTOR));
    ck_assert_ptr_null(message_text(sent, PROPERTY_REPLY_TO));
    ck_assert_ptr_null(field_find(sent->headers, "CC"));
    ck_assert_str_eq(warren_message_header(sent, "own"), "kept");
    ck_assert_str_eq(warren_message_id(sent), "7");
    ck_assert_str_eq(warren_message_content_type(sent), "text/plain");
    warren_message_release(sent);
}
END_TEST

START_TEST(a_new_body_is_parsed_afresh_and_leaves_sharers_of_the_old_alone) {
    warren_message *message = warren_message_from_json(json_integer(1));
    warren_message *sharer = warren_message_from_body(message);
    ck_assert_ptr_eq(warren_message_json(message, NULL), warren_message_json(message, NULL));
    ck_assert(warren_message_set_body(message, "2", 1, CONTENT_TYPE_JSON));
    ck_assert_int_eq(json_integer_value(warren_message_json(message, NULL)), 2);
    warren_message_release(message);
    ck_assert_str_eq(warren_message_data(sharer), "1");
    warren_message_release(sharer);
}
END_TEST

START_TEST(reals_are_printed_as_briefly_as_is_exact) {
    static const struct {
        double real;
        const char *text;
    } cases[] = {{19.99, "[19.99]"}, {0.1 + 0.2, "[0.30000000000000004]"}, {5, "[5.0]"}};
    warren_message *message = warren_message_from_json(json_pack("[f]", cases[_i].real));
    ck_assert_str_eq(warren_message_data(message), cases[_i].text);
    warren_message_release(message);
}
END_TEST

START_TEST(a_real_stays_exact_when_another_needs_more_digits) {
    json_t *value = json_pack("[ff]", 0x1p149, 0.1234567890123456);
    warren_message *message = warren_message_from_json(json_incref(value));
    ck_assert(json_equal(warren_message_json(message, NULL), value));
    json_decref(value);
    warren_message_release(message);
}
END_TEST

START_TEST(a_zero_byte_inside_is_not_json) {
    static const char texts[][5] = {"123\0 ", "\0true", "[12\0]"};
    warren_error error = {0};
    warren_message *message = warren_message_from_bytes(texts[_i], sizeof texts[_i], NULL);
    ck_assert_ptr_null(warren_message_json(message, &error));
    assert_error(&error, WARREN_INVALID, "zero byte");
    warren_message_release(message);
}
END_TEST

START_TEST(a_large_value_comes_back_whole) {
    json_t *value = json_array();
    for (int i = 0; i < 5000; i++)
        json_array_append_new(value, json_integer(i));
    warren_message *message = warren_message_from_json(json_incref(value));
    ck_assert(json_equal(warren_message_json(message, NULL), value));
    json_decref(value);
    warren_message_release(message);
}
END_TEST

START_TEST(json_is_refused_past_the_depth_limit_both_ways) {
    warren_error error = {0};
    json_t *value = json_string("[[\"[[");
    for (int depth = 0; depth < LIMIT_JSON_DEPTH; depth++)
        value = json_pack("[o]", value);
    warren_message *deepest = warren_message_from_json(json_incref(value));
    ck_assert(json_equal(warren_message_json(deepest, &error), value));
    warren_message_release(deepest);

    value = json_pack("[o]", value);
    char *text = json_dumps(value, 0);
    warren_message *deeper = warren_message_from_text(text);
    ck_assert_ptr_null(warren_message_json(deeper, &error));
    assert_error(&error, WARREN_TOO_LARGE, "128 levels");
    assert_refused(warren_message_from_json(value), WARREN_TOO_LARGE, "128 levels");
    warren_message_release(deeper);
    free(text);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("message");
    TCase *tests = test_case(suite, "building");
    tcase_add_test(tests, headers_are_replaced_removed_and_read_by_type);
    tcase_add_test(tests, a_message_remembers_the_first_thing_that_went_wrong);
    tcase_add_loop_test(tests, the_brokers_routing_headers_cannot_hold_text, 0, 2);
    tcase_add_test(tests, sending_a_shared_message_freezes_it_and_shares_its_body);
    tcase_add_test(tests, a_message_that_is_sent_on_leaves_its_last_trip_behind);
    tests = test_case(suite, "json");
    tcase_add_test(tests, a_new_body_is_parsed_afresh_and_leaves_sharers_of_the_old_alone);
    tcase_add_loop_test(tests, reals_are_printed_as_briefly_as_is_exact, 0, 3);
    tcase_add_test(tests, a_real_stays_exact_when_another_needs_more_digits);
    tcase_add_loop_test(tests, a_zero_byte_inside_is_not_json, 0, 3);
    tcase_add_test(tests, a_large_value_comes_back_whole);
    tcase_add_test(tests, json_is_refused_past_the_depth_limit_both_ways);
    return suite;
}
