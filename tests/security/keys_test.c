/* Keys as they are given: from memory, and from files as people save them. */
#include "core/container.h"
#include "core/text.h"
#include "security/bank.h"

#include <stdlib.h>
#include <unistd.h>

#define HEX "00112233445566778899aabbccddeeff"

static void open_keyed_bank(void) {
    open_bank(ON_MEMORY);
    give_keys(worker, (warren_signing_key[]){{"jan", HEX}, {"default", HEX "0"}, {0}});
}

static bool load(const char *text, size_t size) {
    char path[] = "/tmp/warren-keys-XXXXXX";
    const int file = mkstemp(path);
    ck_assert_int_eq(write(file, text, size), (ssize_t)size);
    close(file);
    const bool is_loaded = warren_sign_with_file(caller, path, NULL, &error);
    unlink(path);
    return is_loaded;
}

START_TEST(a_file_is_read_however_it_was_saved) {
    static const char *const texts[] = {
        "jan " HEX,
        "jan " HEX "\nfeb " HEX HEX "\n",
        "\xef\xbb\xbfjan " HEX "\r\n",
        "# The shop's keys\n\n \t jan \t " HEX "  # since January\n\n",
        HEX "0\r\njan " HEX,
    };
    for (size_t i = 0; i < LENGTH_OF(texts); i++) {
        assert_ok(load(texts[i], strlen(texts[i])), &error);
        assert_answer(ask("who", NULL), "nobody");
    }
}

START_TEST(a_bad_file_is_explained_without_quoting_it_and_changes_nothing) {
    static const char *const cases[][2] = {
        {"", "holds no key"},
        {"# jan " HEX, "holds no key"},
        {"feb " HEX "\n\njan 00112233", "line 3: the secret has 8 bytes"},
        {HEX " jan", "line 1: the id is not"},
        {HEX " " HEX, "line 1: the id is not"},
        {"jan: " HEX, "line 1: the id is not"},
        {"jan = " HEX, "more than an id and a secret"},
        {"feb " HEX "\nfeb " HEX, "line 2: an earlier key has the same id"},
        {"# Keys\rjan " HEX "\r", "line 1: it holds a lone CR"},
        {"\xff\xfe" HEX, "not UTF-8"},
    };
    give_keys(caller, (warren_signing_key[]){{"jan", HEX}, {0}});
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        ck_assert(!load(cases[i][0], strlen(cases[i][0])));
        assert_error(&error, WARREN_INVALID, cases[i][1]);
        ck_assert_ptr_null(strstr(error.message, "00112233"));
    }
    ck_assert(!load("jan " HEX "\0more", sizeof "jan " HEX + 1));
    assert_error(&error, WARREN_INVALID, "not UTF-8");
    assert_answer(ask("who", NULL), "nobody");
}

START_TEST(a_file_that_cannot_be_read_is_named) {
    ck_assert(!warren_sign_with_file(caller, "/nonexistent/keys", NULL, &error));
    assert_error(&error, WARREN_INVALID, "/nonexistent/keys: No such file");
    ck_assert(!warren_sign_with_file(caller, "/", NULL, &error));
    assert_error(&error, WARREN_INVALID, "directory");
    ck_assert(!warren_sign_with_file(caller, "/dev/zero", NULL, &error));
    assert_error(&error, WARREN_TOO_LARGE, "65536 bytes");
    ck_assert(!warren_sign_with_file(caller, NULL, NULL, &error));
    assert_error(&error, WARREN_INVALID, "NULL");
}

START_TEST(bad_keys_are_refused) {
    static const struct {
        warren_signing_key key;
        const char *words;
    } cases[] = {
        {{0}, "no key"},
        {{"jan"}, "keys[0]: the secret is NULL"},
        {{NULL, HEX}, "the id is not"},
        {{"", HEX}, "the id is not"},
        {{"a:b", HEX}, "the id is not"},
        {{"jan", HEX, WARREN_SECRET_MIN - 1}, "has 31 bytes"},
    };
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        ck_assert(
            !warren_sign_with(caller, (warren_signing_key[]){cases[i].key, {0}}, NULL, &error));
        assert_error(&error, WARREN_INVALID, cases[i].words);
    }
    ck_assert(!warren_sign_with(caller, NULL, NULL, NULL));
    ck_assert(!warren_sign_with(NULL, old_key, NULL, NULL));
}

START_TEST(the_most_keys_and_the_longest_id_work) {
    char ids[WARREN_KEYS_MAX + 1][WARREN_KEY_ID_MAX + 1];
    warren_signing_key keys[WARREN_KEYS_MAX + 2] = {0};
    for (int i = 0; i <= WARREN_KEYS_MAX; i++) {
        text_format(ids[i], sizeof ids[i], "%0*d", WARREN_KEY_ID_MAX, i);
        keys[i] = (warren_signing_key){ids[i], HEX};
    }
    ck_assert(!warren_sign_with(caller, keys, NULL, &error));
    assert_error(&error, WARREN_TOO_LARGE, "at most 16 keys");
    give_keys(worker, keys + 1);
    give_keys(caller, (warren_signing_key[]){keys[WARREN_KEYS_MAX], keys[1], {0}});
    assert_answer(ask("who", NULL), "nobody");
}

START_TEST(a_secret_is_copied_whole_zero_bytes_and_all) {
    unsigned char secret[WARREN_SECRET_MIN] = {0};
    const warren_signing_key keys[] = {{"raw", secret, sizeof secret}, {0}};
    give_keys(worker, keys);
    give_keys(caller, keys);
    secret[sizeof secret - 1] = 1;
    assert_answer(ask("who", NULL), "nobody");
    give_keys(caller, keys);
    assert_refused(ask("who", NULL), 401, "bad_signature", "different secrets");
}

static void ask_and_end(void) {
    assert_answer(ask("who", NULL), "nobody");
    give_keys(caller, old_key);
    close_bank();
    _exit(EXIT_SUCCESS);
}

/* Handlers run in reverse, so this one follows any that OpenSSL adds. */
START_TEST(keys_still_work_in_an_exit_handler) {
    atexit(ask_and_end);
    open_bank(ON_MEMORY);
    give_keys(worker, new_key);
    give_keys(caller, new_key);
    exit(EXIT_FAILURE);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("keys");
    TCase *tests = test_case(suite, "keys");
    tcase_add_checked_fixture(tests, open_keyed_bank, close_bank);
    tcase_add_test(tests, a_file_is_read_however_it_was_saved);
    tcase_add_test(tests, a_bad_file_is_explained_without_quoting_it_and_changes_nothing);
    tcase_add_test(tests, a_file_that_cannot_be_read_is_named);
    tcase_add_test(tests, bad_keys_are_refused);
    tcase_add_test(tests, the_most_keys_and_the_longest_id_work);
    tcase_add_test(tests, a_secret_is_copied_whole_zero_bytes_and_all);
    tcase_add_test(test_case(suite, "exit"), keys_still_work_in_an_exit_handler);
    return suite;
}
