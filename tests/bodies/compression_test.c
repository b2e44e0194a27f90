/* Inflating and compressing a message, with no broker. */
#include "bodies/samples.h"
#include "core/compression.h"

#include <sys/resource.h>

static struct bytes wire;

/* Takes `message`. */
static void assert_inflates_to(warren_message *message, const char *text) {
    warren_error error = {0};
    assert_ok(message_inflate(&message, SMALL_LIMIT, &error), &error);
    ck_assert_str_eq(warren_message_data(message), text);
    ck_assert_uint_eq(warren_message_size(message), strlen(text));
    warren_message_release(message);
}

static void assert_refused(warren_message *message, warren_error_kind kind, const char *words) {
    warren_error error = {0};
    ck_assert(!message_check(message, SIZE_MAX, &error) ||
              !message_inflate(&message, SMALL_LIMIT, &error));
    assert_error(&error, kind, words);
    warren_message_release(message);
}

static const struct {
    const char *encoding;
    enum wrapper wrapper;
} forms[] = {
    {"gzip", GZIP},        {"GZip", GZIP},          {"x-gzip", GZIP}, {"gzip:UTF-8", GZIP},
    {"gzip, UTF-8", GZIP}, {"deflate", ZLIB},       {"DEFLATE", RAW}, {"deflate", GZIP},
    {"gzip", ZLIB},        {"deflate, UTF-8", RAW},
};

START_TEST(each_form_reads_as_plain_and_keeps_its_bytes) {
    append_deflated(&wire, forms[_i].wrapper, ORDER, strlen(ORDER));
    warren_message *arrived = labelled(wire.data, wire.size, forms[_i].encoding);
    warren_message *message = warren_message_ref(arrived);
    ck_assert(message_inflate(&message, SMALL_LIMIT, NULL));
    ck_assert_str_eq(warren_message_data(message), ORDER);
    ck_assert_ptr_nonnull(warren_message_json(message, NULL));
    ck_assert_str_eq(encoding_of(message), forms[_i].encoding);
    ck_assert_uint_eq(message->size, wire.size);
    ck_assert_mem_eq(message->body, wire.data, wire.size);
    ck_assert_uint_eq(warren_message_size(arrived), wire.size);
    warren_message_release(message);
    warren_message_release(arrived);
}
END_TEST

START_TEST(each_form_is_refused_wherever_it_is_cut) {
    append_deflated(&wire, forms[_i].wrapper, ORDER, strlen(ORDER));
    for (size_t size = 2; size < wire.size; size++)
        assert_refused(labelled(wire.data, size, forms[_i].encoding), WARREN_INVALID,
                       "body is truncated");
}
END_TEST

START_TEST(other_encodings_and_empty_bodies_pass_untouched) {
    static const char *const others[] = {"utf-8",   "binary",   "identity", "br",
                                         "gzipped", "br, gzip", ""};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        assert_inflates_to(labelled("text", 4, others[i]), "text");
    assert_inflates_to(labelled("", 0, "gzip"), "");
    assert_inflates_to(gzip_of_letters(0), "");
}
END_TEST

START_TEST(members_are_joined_and_only_zeros_may_follow) {
    append_deflated(&wire, GZIP, "one ", 4);
    append_deflated(&wire, GZIP, "", 0);
    append_deflated(&wire, GZIP, "two", 3);
    assert_inflates_to(labelled(wire.data, wire.size, "gzip"), "one two");
    assert_inflates_to(labelled(wire.data, wire.size + 9, "gzip"), "one two");
    assert_refused(labelled(wire.data, wire.size - 1, "gzip"), WARREN_INVALID, "truncated");
    wire.data[wire.size + 1] = 'x';
    assert_refused(labelled(wire.data, wire.size + 2, "gzip"), WARREN_INVALID, "2 bytes follow");
}
END_TEST

START_TEST(damage_is_named) {
    assert_refused(labelled(ORDER, strlen(ORDER), "gzip"), WARREN_INVALID, "gzip body is damaged");
    append_deflated(&wire, GZIP, ORDER, strlen(ORDER));
    wire.data[wire.size - 6] ^= 1;
    assert_refused(labelled(wire.data, wire.size, "gzip"), WARREN_INVALID, "incorrect data check");
    assert_refused(labelled("\x78\xbb\0\0\0\1\3\0", 8, "deflate"), WARREN_INVALID, "dictionary");
}
END_TEST

/* Sizes around each point where the buffer grows. */
START_TEST(every_size_comes_back_whole_up_to_the_limit) {
    enum { LIMIT = 2400 };
    for (size_t size = 1000; size <= LIMIT + 2; size++) {
        warren_message *message = gzip_of_letters(size);
        ck_assert_int_eq(message_inflate(&message, LIMIT, NULL), size <= LIMIT);
        if (size <= LIMIT)
            ck_assert(warren_message_size(message) == size &&
                      strlen(warren_message_data(message)) == size &&
                      strspn(warren_message_data(message), "a") == size);
        warren_message_release(message);
    }
}
END_TEST

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

START_TEST(a_bomb_is_refused_in_bounded_memory) {
    enum { MEMBERS = 4096 };
    warren_message *member = gzip_of_letters(1 << 20);
    warren_message *bomb = message_new(MEMBERS * member->size);
    for (size_t i = 0; i < MEMBERS; i++)
        memcpy(bomb->body + i * member->size, member->body, member->size);
    message_set_text(bomb, PROPERTY_CONTENT_ENCODING, "gzip");
    const long before = peak_kib();
    assert_refused(bomb, WARREN_TOO_LARGE, "inflates to more than the limit of 100000 bytes");
    ck_assert_int_lt(peak_kib() - before, 16 << 10);
    warren_message_release(member);
}
END_TEST

/* Takes `message`, and checks what a receiver would read. */
static void assert_travels_as(warren_message *message, const char *encoding, const char *text) {
    ck_assert_pstr_eq(encoding_of(message), encoding);
    ck_assert_str_eq(warren_message_data(message), text);
    assert_inflates_to(labelled(message->body, message->size, encoding), text);
    warren_message_release(message);
}

START_TEST(compressing_again_adds_no_layer) {
    warren_message *message = compressed(ORDER);
    ck_assert(warren_message_compress(message, "gzip"));
    ck_assert_mem_eq(message->body, "\x1f\x8b", 2);
    assert_travels_as(warren_message_ref(message), "gzip", ORDER);
    ck_assert(warren_message_compress(message, "deflate"));
    ck_assert_int_eq(message->body[0], 0x78);
    assert_travels_as(message, "deflate", ORDER);

    message = gzip_of_letters(3);
    ck_assert(warren_message_compress(message, "gzip"));
    assert_inflates_to(warren_message_ref(message), "aaa");
    ck_assert(!warren_message_compress(message, "deflate"));
    assert_refused(message, WARREN_INVALID, "already compressed");
}
END_TEST

START_TEST(an_earlier_encoding_follows_the_compression) {
    warren_message *message = labelled("text", 4, "UTF-8");
    warren_message_compress(message, "deflate");
    warren_message_compress(message, "gzip");
    assert_travels_as(message, "gzip, UTF-8", "text");
}
END_TEST

START_TEST(a_wrong_name_or_a_sealed_message_is_refused) {
    static const char *const wrong[] = {"br", "", NULL, "gzip, UTF-8"};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        warren_message *message = warren_message_from_text("text");
        ck_assert(!warren_message_compress(message, wrong[i]));
        assert_refused(message, WARREN_INVALID, "\"gzip\" or \"deflate\"");
    }
    warren_message *message = warren_message_from_text("text");
    message_seal(message);
    ck_assert(!warren_message_compress(message, "gzip"));
    assert_travels_as(message, NULL, "text");
}
END_TEST

START_TEST(the_label_never_disagrees_with_the_body) {
    warren_message *original = compressed(ORDER);
    assert_travels_as(warren_message_from_body(original), "gzip", ORDER);

    warren_message *copy = warren_message_copy(original);
    warren_message_set_body(copy, warren_message_data(copy), 2, NULL);
    assert_travels_as(copy, NULL, "{\"");

    copy = warren_message_copy(original);
    warren_message_remove_property(copy, WARREN_PROPERTY_CONTENT_ENCODING);
    assert_travels_as(copy, NULL, ORDER);

    copy = warren_message_copy(original);
    warren_message_set_property(copy, WARREN_PROPERTY_CONTENT_ENCODING, "gzip:UTF-8");
    assert_travels_as(copy, "gzip:UTF-8", ORDER);
    assert_travels_as(original, "gzip", ORDER);
}
END_TEST

Suite *test_suite(void) {
    enum { FORMS = sizeof forms / sizeof *forms };
    Suite *suite = suite_create("compression");
    TCase *tests = test_case(suite, "inflating");
    tcase_add_loop_test(tests, each_form_reads_as_plain_and_keeps_its_bytes, 0, FORMS);
    tcase_add_loop_test(tests, each_form_is_refused_wherever_it_is_cut, 0, FORMS);
    tcase_add_test(tests, other_encodings_and_empty_bodies_pass_untouched);
    tcase_add_test(tests, members_are_joined_and_only_zeros_may_follow);
    tcase_add_test(tests, damage_is_named);
    tcase_add_test(tests, every_size_comes_back_whole_up_to_the_limit);
    tcase_add_test(tests, a_bomb_is_refused_in_bounded_memory);
    tests = test_case(suite, "compressing");
    tcase_add_test(tests, compressing_again_adds_no_layer);
    tcase_add_test(tests, an_earlier_encoding_follows_the_compression);
    tcase_add_test(tests, a_wrong_name_or_a_sealed_message_is_refused);
    tcase_add_test(tests, the_label_never_disagrees_with_the_body);
    return suite;
}
