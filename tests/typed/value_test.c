/* The structs as a C program sees them, and their life beside a message. */
#include "kinds.warren.h"
#include "support/harness.h"

#include <string.h>

static warren_error error;

static warren_message *json_message(const char *text) {
    return warren_message_from_bytes(text, strlen(text), "application/json");
}

static void expect_unsendable(warren_message *message, const char *words) {
    ck_assert(!warren_message_check(message, &error));
    assert_error(&error, WARREN_INVALID, words);
    error = (warren_error){0};
    ck_assert_ptr_null(kinds__scalars__from_message(message, &error));
    assert_error(&error, WARREN_INVALID, words);
    warren_message_release(message);
}

START_TEST(what_is_left_out_reads_as_its_default_or_as_not_set) {
    warren_message *message = json_message("{\"single\": {}, \"optionals\": {\"aInt32\": 0}, "
                                           "\"choice\": {\"aString\": \"x\"}}");
    const Kinds__Everything *value = kinds__everything__from_message(message, &error);
    assert_ok(value, &error);
    ck_assert_str_eq(value->single->a_string, "");
    ck_assert(value->optionals->has_a_int32 && !value->optionals->has_a_int64);
    ck_assert(!value->optionals->a_string && !value->lists);
    ck_assert_int_eq(value->choice->kind_case, KINDS__CHOICE__KIND_A_STRING);
    warren_message_release(message);
}
END_TEST

START_TEST(names_that_c_cannot_have_get_an_underscore) {
    warren_message *message = kinds__names__to_json(
        &(Kinds__Names){.base_ = &(Kinds__Names__Inner){.level = KINDS__NAMES__INNER__LEVEL__TOP},
                        .linux_ = 1,
                        .class_ = 2,
                        .errno_ = 4,
                        .n_items_ = 6,
                        .has_size_ = 8,
                        .camelcase = 10});
    ck_assert_str_eq(
        warren_message_data(message),
        "{\"linux\":1,\"class\":2,\"base\":{\"level\":\"HIGH\"},\"errno\":4,\"nItems\":6,"
        "\"hasSize\":8,\"camelCase\":10}");
    warren_message_release(message);
}
END_TEST

START_TEST(protobuf_cs_own_functions_agree) {
    Kinds__Optionals optionals = KINDS__OPTIONALS__INIT;
    Kinds__Scalars child = KINDS__SCALARS__INIT;
    optionals.has_a_sint32 = true;
    optionals.child = &child;
    child.a_bool = true;
    uint8_t packed[32];
    const size_t size = kinds__optionals__pack(&optionals, packed);
    warren_message *message = kinds__optionals__to_message(&optionals);
    ck_assert_uint_eq(size, 7);
    ck_assert_uint_eq(warren_message_size(message), size);
    ck_assert_mem_eq(warren_message_data(message), packed, size);
    Kinds__Optionals *unpacked = kinds__optionals__unpack(NULL, size, packed);
    ck_assert(unpacked->has_a_sint32 && !unpacked->has_a_int32 && !*unpacked->child->a_string);
    kinds__optionals__free_unpacked(unpacked, NULL);
    warren_message_release(message);
}
END_TEST

/* Each size makes the encoder's buffer grow at another place. */
START_TEST(protobuf_c_writes_the_same_bytes_at_every_size) {
    enum { MOST = 600 };
    static int64_t numbers[MOST];
    static char text[4 * MOST + 1];
    static uint8_t packed[64 * MOST];
    Kinds__Everything value = KINDS__EVERYTHING__INIT;
    Kinds__Lists lists = KINDS__LISTS__INIT;
    Kinds__Scalars single = KINDS__SCALARS__INIT;
    value.lists = &lists;
    value.single = &single;
    single.a_string = text;
    lists.a_int64 = lists.a_sint64 = numbers;
    uint64_t seed = 1;
    for (size_t count = 1; count <= MOST; count++) {
        const uint64_t bits = (uint64_t)test_random(&seed, UINT32_MAX) << test_random(&seed, 40);
        numbers[count - 1] = (int64_t)(count % 2 ? bits : -bits);
        single.a_int32 = single.a_sint32 = single.a_sfixed32 = (int32_t)bits;
        single.a_uint32 = (uint32_t)bits;
        single.a_fixed64 = bits;
        memset(text, 'x', 4 * count);
        lists.n_a_int64 = lists.n_a_sint64 = count;
        const size_t size = kinds__everything__pack(&value, packed);
        warren_message *message = kinds__everything__to_message(&value);
        ck_assert_uint_eq(warren_message_size(message), size);
        ck_assert_mem_eq(warren_message_data(message), packed, size);
        warren_message_release(message);
    }
}
END_TEST

START_TEST(a_struct_that_is_no_message_is_refused_by_path) {
    Kinds__Everything cycle = {.next = &cycle};
    expect_unsendable(kinds__everything__to_message(&cycle),
                      "next.next is nested over 100 messages");
    expect_unsendable(kinds__lists__to_json(&(Kinds__Lists){.n_a_int32 = 2}),
                      "a_int32 has a count of 2, but is NULL");
    expect_unsendable(kinds__lists__to_message(
                          &(Kinds__Lists){.n_a_string = 2, .a_string = (const char *[]){"", NULL}}),
                      "a_string[1] is NULL");
    expect_unsendable(kinds__scalars__to_message(&(Kinds__Scalars){.a_bytes = {.len = 3}}),
                      "a_bytes has a length, but its data is NULL");
    expect_unsendable(
        kinds__choice__to_json(&(Kinds__Choice){.kind_case = KINDS__CHOICE__KIND_CHILD}),
        "child is NULL");
    expect_unsendable(kinds__scalars__to_json(&(Kinds__Scalars){.a_string = "caf\xe9"}),
                      "a_string is not valid UTF-8");
}
END_TEST

START_TEST(a_null_string_in_a_oneof_is_sent_as_empty) {
    const Kinds__Choice choice = {.kind_case = KINDS__CHOICE__KIND_A_STRING};
    warren_message *messages[] = {kinds__choice__to_message(&choice),
                                  kinds__choice__to_json(&choice)};
    for (size_t i = 0; i < 2; i++) {
        const Kinds__Choice *read = kinds__choice__from_message(messages[i], &error);
        assert_ok(read, &error);
        ck_assert_int_eq(read->kind_case, KINDS__CHOICE__KIND_A_STRING);
        ck_assert_str_eq(read->a_string, "");
        warren_message_release(messages[i]);
    }
}
END_TEST

START_TEST(a_body_is_decoded_once_for_each_type_and_again_if_it_changes) {
    warren_message *message = json_message("{\"aInt32\": 1}");
    const Kinds__Scalars *first = kinds__scalars__from_message(message, &error);
    ck_assert(kinds__optionals__from_message(message, &error)->has_a_int32);
    ck_assert_ptr_eq(kinds__scalars__from_message(message, &error), first);
    warren_message_set_body(message, "\x08\x02", 2, "application/protobuf");
    ck_assert_int_eq(kinds__scalars__from_message(message, &error)->a_int32, 2);
    warren_message_release(message);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("typed values");
    TCase *tests = test_case(suite, "values");
    tcase_add_test(tests, what_is_left_out_reads_as_its_default_or_as_not_set);
    tcase_add_test(tests, names_that_c_cannot_have_get_an_underscore);
    tcase_add_test(tests, protobuf_cs_own_functions_agree);
    tcase_add_test(tests, protobuf_c_writes_the_same_bytes_at_every_size);
    tcase_add_test(tests, a_struct_that_is_no_message_is_refused_by_path);
    tcase_add_test(tests, a_null_string_in_a_oneof_is_sent_as_empty);
    tcase_add_test(tests, a_body_is_decoded_once_for_each_type_and_again_if_it_changes);
    return suite;
}
