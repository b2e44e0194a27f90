/* JSON as other programs write it, with no broker. python_json_test.py tries random documents. */
#include "support/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <warren/warren.h>

#define JSON "application/json"
#define BYTES(text) text, sizeof(text) - 1
#define COUNT(table) (int)(sizeof(table) / sizeof *(table))

static warren_error error;

/* Returns a new value. */
static json_t *parse(const char *text) {
    warren_message *message = warren_message_from_bytes(text, strlen(text), JSON);
    json_t *value = json_deep_copy(warren_message_json(message, &error));
    assert_ok(value, &error);
    warren_message_release(message);
    return value;
}

/* Takes `value`. */
static void assert_prints_as(json_t *value, const char *text) {
    warren_message *message = warren_message_from_json(value);
    ck_assert_str_eq(warren_message_data(message), text);
    ck_assert_uint_eq(warren_message_size(message), strlen(text));
    ck_assert_str_eq(warren_message_content_type(message), JSON);
    warren_message_release(message);
}

static const char *const numbers[] = {
    "18446744073709551615",
    "9223372036854775808",
    "-9223372036854775809",
    "1e999",
    "-1.5E+400",
    "NaN",
    "Infinity",
    "-Infinity",
};

START_TEST(a_number_that_does_not_fit_keeps_its_text) {
    char text[128];
    snprintf(text, sizeof text, "{\"n\":9223372036854775807,\"extra\":%s,\"s\":\"%s\"}",
             numbers[_i], numbers[_i]);
    json_t *value = parse(text);
    ck_assert_int_eq(json_integer_value(json_object_get(value, "n")), INT64_MAX);
    const json_t *extra = json_object_get(value, "extra");
    ck_assert(!json_is_number(extra));
    ck_assert_str_eq(json_string_value(extra), numbers[_i]);
    ck_assert_str_eq(warren_json_number_text(extra), numbers[_i]);
    ck_assert_ptr_null(warren_json_number_text(json_object_get(value, "n")));
    ck_assert_ptr_null(warren_json_number_text(json_object_get(value, "s")));
    assert_prints_as(value, text);
    assert_prints_as(parse(numbers[_i]), numbers[_i]);
}
END_TEST

START_TEST(a_lone_surrogate_reads_as_a_replacement_and_prints_as_it_came) {
    static const char text[] =
        "[\"cut \\ud83d\",{\"a\\u0000\":1,\"a\\udc00\":2,\"a\":\"\\\\ud83d\"}]";
    json_t *value = parse(text);
    ck_assert_str_eq(json_string_value(json_array_get(value, 0)), "cut \xEF\xBF\xBD");
    ck_assert_ptr_null(warren_json_number_text(json_array_get(value, 0)));
    ck_assert_str_eq(json_string_value(json_object_get(json_array_get(value, 1), "a")), "\\ud83d");
    assert_prints_as(value, text);
}
END_TEST

START_TEST(a_sender_who_has_seen_the_marker_cannot_inject_json) {
    static const char *const forgeries[] = {
        "\"1,2\\u0000%s\"",          "\"7\\u0000%s\"",
        "\"\\\\u0000%s\"",           "\"\xEF\xBF\xBD\\u0000%s0022\"",
        "\"\xEF\xBF\xBD\\u0000%s\"", "\"a%sd800\"",
        "\"1e999 \\u0000%s\"",       "{\"NaN%s\":1}",
    };
    json_t *number = parse("NaN");
    const char *marker = json_string_value(number) + sizeof "NaN";
    for (int i = 0; i < COUNT(forgeries); i++) {
        char text[128];
        const char *place = strstr(forgeries[i], "%s");
        snprintf(text, sizeof text, "%.*s%s%s", (int)(place - forgeries[i]), forgeries[i], marker,
                 place + 2);
        assert_prints_as(parse(text), text);
    }
    json_decref(number);
}
END_TEST

struct sample {
    const char *body;
    size_t size;
    const char *type;
    const char *encoding;
    const char *expected; /* How it prints, or words of its error. */
};

static warren_message *message_of(const struct sample *sample) {
    warren_message *message = warren_message_from_bytes(sample->body, sample->size, sample->type);
    if (sample->encoding)
        warren_message_set_property(message, WARREN_PROPERTY_CONTENT_ENCODING, sample->encoding);
    return message;
}

static const struct sample readable[] = {
    {BYTES("\xEF\xBB\xBF[1]\r\n"), JSON, NULL, "[1]"},
    {BYTES("[1]\0"), JSON, NULL, "[1]"},
    {BYTES("\xEF\xBB\xBFNaN\0\0"), NULL, NULL, "NaN"},
    {BYTES("{\"a\":1,\"a\":2}"), JSON, NULL, "{\"a\":2}"},
    {BYTES("[-0,-0.0,1.0]"), JSON, NULL, "[0,-0.0,1.0]"},
    {BYTES("\"\xE9\""), JSON "; charset=ISO-8859-1", NULL, "\"é\""},
    {BYTES("\"\xC3\xA9\""), JSON ";CHARSET=\"latin1\"; v=2", NULL, "\"é\""},
    {BYTES("\"\x80\""), JSON, "windows-1252", "\"€\""},
    {BYTES("\xFE\xFF\0\"\0\xE9\0\""), JSON, "UTF-16", "\"é\""},
    {BYTES("\xFF\xFE\"\0\xE9\0\"\0"), JSON "; charset=utf-16le", NULL, "\"é\""},
    {BYTES("\"\0\xE9\0\"\0"), JSON "; charset=utf-16", "utf-8", "\"é\""},
    {BYTES("\"é\""), JSON "; charset=utf-8", "binary", "\"é\""},
    {BYTES("\"é\""), JSON "; charset=utf-16", NULL, "\"é\""},
    {BYTES("\"é\""), JSON "; charset=us-ascii", NULL, "\"é\""},
    {BYTES("\"é\""), JSON, "8bit", "\"é\""},
};

START_TEST(it_is_read) {
    warren_message *message = message_of(&readable[_i]);
    json_t *value = warren_message_json(message, &error);
    assert_ok(value, &error);
    assert_prints_as(json_incref(value), readable[_i].expected);
    ck_assert_uint_eq(warren_message_size(message), readable[_i].size);
    warren_message_release(message);
}
END_TEST

static const struct sample unreadable[] = {
    {BYTES("\"\xE9\""), JSON, NULL, "must name the charset"},
    {BYTES("\xFF\xFE[\0]\0"), JSON, NULL, "must name the charset"},
    {BYTES("\"\xE9\""), JSON "; charset=klingon", NULL, "\"klingon\" is not known"},
    {BYTES("\"\xE9\""), JSON "; charset=ascii//IGNORE", NULL, "not valid in its charset \"ascii\""},
    {BYTES("\x0b\x01\x80"), JSON, "br", "\"br\" is not known"},
    {BYTES("[1]\0[2]"), JSON, NULL, "zero byte at offset 3"},
    {BYTES("[NaN, \"\\ud800\", oops]"), JSON, NULL, "line 1, column 20: invalid token near 'oops'"},
    {BYTES("{18446744073709551615:1}"), JSON, NULL, "string or '}' expected"},
    {BYTES("[018446744073709551615]"), JSON, NULL, "malformed"},
    {BYTES("[1e999.5]"), JSON, NULL, "malformed"},
    {BYTES("[1-18446744073709551615]"), JSON, NULL, "malformed"},
    {BYTES("[NaNs]"), JSON, NULL, "malformed"},
    {BYTES("[NaN NaN]"), JSON, NULL, "malformed"},
    {BYTES("[NaN,\"\\ud800"), JSON, NULL, "premature end"},
    {BYTES("\"\\ud800\\"), JSON, NULL, "malformed"},
    {BYTES("{\"\\u0000\\u00\":1}"), JSON, NULL, "invalid escape"},
    {BYTES("{\"\\ud800\\u\":1}"), JSON, NULL, "invalid escape"},
    {BYTES("[\"\\ud800\\u00\"]"), JSON, NULL, "invalid escape"},
};

START_TEST(it_is_refused_by_name) {
    warren_message *message = message_of(&unreadable[_i]);
    ck_assert_ptr_null(warren_message_json(message, &error));
    assert_error(&error, WARREN_INVALID, unreadable[_i].expected);
    warren_message_release(message);
}
END_TEST

/* Work that grew with the square of the size would take hours. */
START_TEST(a_large_odd_body_comes_back_whole) {
    enum { SIZE = 1 << 20 };
    static const char *const shapes[][3] = {
        {"[", "NaN,", "1]"}, {"[", "9", "]"}, {"\"", "\\ud800", "\""}};
    char *text = malloc(SIZE + 16);
    char *end = stpcpy(text, shapes[_i][0]);
    while (end - text < SIZE)
        end = stpcpy(end, shapes[_i][1]);
    stpcpy(end, shapes[_i][2]);
    warren_message *message = warren_message_from_json(parse(text));
    ck_assert(strcmp(warren_message_data(message), text) == 0);
    warren_message_release(message);
    free(text);
}
END_TEST

START_TEST(a_header_refuses_such_a_number) {
    warren_message *message = warren_message_from_text("");
    ck_assert(!warren_message_set_header_json(message, "id", parse("[18446744073709551615]")));
    ck_assert(!warren_message_set_header_json(message, "id", parse("{\"\\ud800\":1}")));
    warren_message_release(message);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("json");
    TCase *tests = test_case(suite, "json");
    tcase_add_loop_test(tests, a_number_that_does_not_fit_keeps_its_text, 0, COUNT(numbers));
    tcase_add_test(tests, a_lone_surrogate_reads_as_a_replacement_and_prints_as_it_came);
    tcase_add_test(tests, a_sender_who_has_seen_the_marker_cannot_inject_json);
    tcase_add_loop_test(tests, it_is_read, 0, COUNT(readable));
    tcase_add_loop_test(tests, it_is_refused_by_name, 0, COUNT(unreadable));
    tcase_add_loop_test(tests, a_large_odd_body_comes_back_whole, 0, 3);
    tcase_add_test(tests, a_header_refuses_such_a_number);
    return suite;
}
