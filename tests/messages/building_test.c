/* Setting, reading and removing properties and headers, and what is refused. */
#include "core/container.h"
#include "core/limits.h"
#include "support/harness.h"
#include "transport/pack.h"

#include <math.h>

static warren_message *message;

static void setup(void) {
    message = warren_message_from_bytes("x", 1, NULL);
}

static void teardown(void) {
    warren_message_release(message);
}

static json_t *parse(const char *text) {
    json_t *value = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    ck_assert_msg(value, "not JSON: %s", text);
    return value;
}

/* Takes `value`. */
static void assert_json(json_t *value, const char *expected) {
    char text[512] = "";
    json_dumpb(value, text, sizeof text - 1, JSON_COMPACT | JSON_ENCODE_ANY);
    ck_assert_str_eq(text, expected);
    json_decref(value);
}

static void assert_refused(warren_error_kind kind, const char *words) {
    warren_error error = {0};
    ck_assert(!message_check(message, SIZE_MAX, &error));
    assert_error(&error, kind, words);
}

START_TEST(each_property_is_set_and_removed_alone) {
    const warren_property property = (warren_property)_i;
    int64_t number = 0;
    ck_assert(warren_message_set_property(message, property, "1"));
    for (warren_property other = 0; other <= WARREN_PROPERTY_CLUSTER_ID; other++)
        ck_assert_int_eq(warren_message_property_integer(message, other, &number),
                         other == property);
    ck_assert_int_eq(number, 1);
    ck_assert(warren_message_set_property_integer(message, property, 2));
    ck_assert(warren_message_property_integer(message, property, &number) && number == 2);
    ck_assert(warren_message_remove_property(message, property));
    assert_json(warren_message_properties(message), "{}");
    message_seal(message);
    ck_assert(!warren_message_set_property(message, property, "1") && message_is_sound(message));
}
END_TEST

static const struct {
    warren_property property;
    const char *value;
    const char *words;
} bad_properties[] = {
    {WARREN_PROPERTY_PRIORITY, "256", "0 to 255"},
    {WARREN_PROPERTY_PRIORITY, "-1", "0 to 255"},
    {WARREN_PROPERTY_PRIORITY, "high", "0 to 255"},
    {WARREN_PROPERTY_DELIVERY_MODE, "0", "1 (transient) or 2"},
    {WARREN_PROPERTY_DELIVERY_MODE, "3", "1 (transient) or 2"},
    {WARREN_PROPERTY_EXPIRATION, "", "milliseconds"},
    {WARREN_PROPERTY_EXPIRATION, "5s", "milliseconds"},
    {WARREN_PROPERTY_EXPIRATION, "1.5", "milliseconds"},
    {WARREN_PROPERTY_EXPIRATION, "-1", "milliseconds"},
    {WARREN_PROPERTY_EXPIRATION, "+-0", "milliseconds"},
    {WARREN_PROPERTY_EXPIRATION, "315360000001", "ten years"},
    {WARREN_PROPERTY_REPLY_TO, "amq.rabbitmq.reply-to", "name a queue"},
    {WARREN_PROPERTY_TIMESTAMP, "-1", "seconds"},
    {WARREN_PROPERTY_CLUSTER_ID + 1, "1", "not a warren_property"},
};

START_TEST(a_value_that_the_broker_would_refuse_is_a_fault) {
    ck_assert(!warren_message_set_property(message, bad_properties[_i].property,
                                           bad_properties[_i].value));
    assert_refused(WARREN_INVALID, bad_properties[_i].words);
}
END_TEST

START_TEST(a_copy_checks_an_expiration_that_no_broker_has_seen) {
    warren_message *part = message;
    message_set_text(part, PROPERTY_EXPIRATION, "soon");
    message = warren_message_copy(part);
    warren_message_release(part);
    assert_refused(WARREN_INVALID, "expiration");
}
END_TEST

START_TEST(a_property_may_be_binary) {
    size_t size = 0;
    warren_message_set_property_bytes(message, WARREN_PROPERTY_CORRELATION_ID, "a\0\xff", 3);
    ck_assert_ptr_null(warren_message_property(message, WARREN_PROPERTY_CORRELATION_ID));
    const void *id = warren_message_property_bytes(message, WARREN_PROPERTY_CORRELATION_ID, &size);
    ck_assert(size == 3 && memcmp(id, "a\0\xff", 3) == 0);
    assert_json(warren_message_properties(message), "{\"correlation_id\":{\"$bytes\":\"6100ff\"}}");
}
END_TEST

START_TEST(a_new_body_has_no_encoding_and_a_shared_one_keeps_it) {
    warren_message_set_property(message, WARREN_PROPERTY_CONTENT_ENCODING, "br");
    warren_message *shared = warren_message_from_body(message);
    assert_json(warren_message_properties(shared), "{\"content_encoding\":\"br\"}");
    warren_message_set_body(shared, "y", 1, "text/plain");
    assert_json(warren_message_properties(shared), "{\"content_type\":\"text/plain\"}");
    warren_message_release(shared);
}
END_TEST

START_TEST(a_reader_takes_only_its_own_type) {
    warren_message_set_header_boolean(message, "flag", true);
    warren_message_set_header_real(message, "real", 0.5);
    warren_message_set_header_timestamp(message, "time", 7);
    warren_message_set_header_bytes(message, "bytes", "\0\1", 2);
    warren_message_set_header_bytes(message, "none", NULL, 0);
    warren_message_set_header_json(message, "price", parse("{\"$decimal\":\"1.25\"}"));
    bool flag = false;
    double real = 0;
    int64_t time = 0;
    size_t size = 0;
    ck_assert(warren_message_header_boolean(message, "flag", &flag) && flag);
    ck_assert(warren_message_header_real(message, "real", &real) && real == 0.5);
    ck_assert(warren_message_header_real(message, "price", &real) && real == 1.25);
    ck_assert(warren_message_header_timestamp(message, "time", &time) && time == 7);
    ck_assert_mem_eq(warren_message_header_bytes(message, "bytes", &size), "\0\1", 2);
    ck_assert_uint_eq(size, 2);
    ck_assert(warren_message_header_bytes(message, "none", &size) && size == 0);
    ck_assert(!warren_message_header_boolean(message, "real", &flag));
    ck_assert(!warren_message_header_real(message, "time", &real));
    ck_assert(!warren_message_header_timestamp(message, "flag", &time));
    ck_assert(!warren_message_header_bytes(message, "time", NULL));
    ck_assert(!warren_message_header_json(message, "absent"));
}
END_TEST

static const char *const typed_values[] = {
    "null",
    "[]",
    "{\"b\":[1,0.5,\"a\\u0000\",false,{}],\"a\":{\"$timestamp\":0}}",
    "{\"$bytes\":\"\"}",
    "{\"$bytes\":\"00\",\"other\":1}",
    "{\"$table\":{\"$bytes\":\"not hexadecimal\"}}",
    "{\"$table\":{\"$table\":1}}",
    "{\"$decimal\":\"-0.050\"}",
    "{\"$decimal\":\"-2147483648\"}",
    "{\"$decimal\":\"2.147483647\"}",
};

START_TEST(typed_json_reads_back_from_the_wire_as_it_was_written) {
    ck_assert(warren_message_set_header_json(message, "h", parse(typed_values[_i])));
    warren_message *pack = pack_of_one(message);
    warren_message *arrived = NULL;
    ck_assert(pack_read(pack, PACK_FIRST_PART, 1, &arrived));
    assert_json(warren_message_header_json(arrived, "h"), typed_values[_i]);
    warren_message_release(arrived);
    warren_message_release(pack);
}
END_TEST

static const char *const bad_headers[][3] = {
    {"h", "{\"$bytes\":\"abc\"}", "hexadecimal"}, {"h", "[{\"$bytes\":\"zz\"}]", "hexadecimal"},
    {"h", "{\"$bytes\":1}", "hexadecimal"},       {"h", "{\"$timestamp\":1.5}", "seconds"},
    {"h", "{\"$timestamp\":-1}", "seconds"},      {"h", "{\"$decimal\":1.5}", "19.99"},
    {"h", "{\"$decimal\":\"-\"}", "19.99"},       {"h", "{\"$decimal\":\"1.\"}", "19.99"},
    {"h", "{\"$decimal\":\"1.2.3\"}", "19.99"},   {"h", "{\"$decimal\":\"21474836.48\"}", "32-bit"},
    {"h", "{\"$table\":[]}", "an object"},        {"CC", "[1]", "routing keys"},
    {"BCC", "\"key\"", "routing keys"},           {"", "1", "name is empty"},
};

START_TEST(a_malformed_header_is_a_fault) {
    ck_assert(
        !warren_message_set_header_json(message, bad_headers[_i][0], parse(bad_headers[_i][1])));
    assert_refused(WARREN_INVALID, bad_headers[_i][2]);
}
END_TEST

START_TEST(a_real_must_be_finite) {
    ck_assert(_i ? !warren_message_set_header_real(message, "h", _i == 1 ? NAN : -INFINITY)
                 : !warren_message_set_header_json(message, "h", json_real(NAN)));
    assert_refused(WARREN_INVALID, "NaN");
}
END_TEST

static json_t *nest(int levels, int width) {
    json_t *value = json_null();
    for (; levels; levels--) {
        json_t *array = json_array();
        for (int i = 0; i < width; i++)
            json_array_append(array, value);
        json_decref(value);
        value = array;
    }
    return value;
}

START_TEST(headers_may_be_set_as_deep_as_they_are_read) {
    ck_assert(warren_message_set_header_json(message, "h", nest(LIMIT_HEADER_DEPTH - 1, 1)));
    warren_message *pack = pack_of_one(message);
    warren_message *arrived = NULL;
    ck_assert(pack_read(pack, PACK_FIRST_PART, 1, &arrived) && message_is_sound(arrived));
    warren_message_release(arrived);
    warren_message_release(pack);
    ck_assert(!warren_message_set_header_json(message, "h", nest(LIMIT_HEADER_DEPTH, 1)));
    assert_refused(WARREN_TOO_LARGE, "16 levels");
}
END_TEST

START_TEST(a_header_of_shared_arrays_is_refused_before_it_fills_the_memory) {
    ck_assert(!warren_message_set_header_json(message, "h", nest(10, 100)));
    assert_refused(WARREN_TOO_LARGE, "65536 bytes");
}
END_TEST

#define add_for_each(tests, test, cases) tcase_add_loop_test(tests, test, 0, LENGTH_OF(cases))

Suite *test_suite(void) {
    Suite *suite = suite_create("building");
    TCase *tests = test_case(suite, "building");
    tcase_add_checked_fixture(tests, setup, teardown);
    tcase_add_loop_test(tests, each_property_is_set_and_removed_alone, 0,
                        WARREN_PROPERTY_CLUSTER_ID + 1);
    add_for_each(tests, a_value_that_the_broker_would_refuse_is_a_fault, bad_properties);
    tcase_add_test(tests, a_copy_checks_an_expiration_that_no_broker_has_seen);
    tcase_add_test(tests, a_property_may_be_binary);
    tcase_add_test(tests, a_new_body_has_no_encoding_and_a_shared_one_keeps_it);
    tcase_add_test(tests, a_reader_takes_only_its_own_type);
    add_for_each(tests, typed_json_reads_back_from_the_wire_as_it_was_written, typed_values);
    add_for_each(tests, a_malformed_header_is_a_fault, bad_headers);
    tcase_add_loop_test(tests, a_real_must_be_finite, 0, 3);
    tcase_add_test(tests, headers_may_be_set_as_deep_as_they_are_read);
    tcase_add_test(tests, a_header_of_shared_arrays_is_refused_before_it_fills_the_memory);
    return suite;
}
