/* URLs as people type them, and the files that they name. */
#include "core/container.h"
#include "support/harness.h"
#include "transport/address.h"
#include "transport/credential_source.h"
#include "transport/jwt.h"

#include <event2/http.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { URL_SIZE = 20000 };

static struct address address;
static struct credentials login; /* Of the last URL that was parsed. */
static warren_error error;

WARREN_PRINTF(1, 2) static bool parse(const char *format, ...) {
    char url[URL_SIZE];
    va_list arguments;
    va_start(arguments, format);
    text_vformat(url, sizeof url, format, arguments);
    va_end(arguments);
    address_free(&address);
    return address_parse(url, &address, &error) &&
           credential_source_latest(address.credentials, &login);
}

/* Parses a URL in which `key` names a file with those contents. */
static bool parse_with_file(const char *key, const char *contents) {
    const int file = memfd_create("secret", MFD_CLOEXEC);
    ck_assert_int_eq(write(file, contents, strlen(contents)), (ssize_t)strlen(contents));
    const bool parsed = parse("amqps://ann:old@host?%s=/dev/fd/%d", key, file);
    close(file);
    return parsed;
}

static const struct {
    const char *url;
    const char *parts; /* User, password, host, port and vhost. */
    const char *label;
} good[] = {
    {"amqp://host", "guest|guest|host|5672|/", "amqp://host:5672/"},
    {"amqp://", "guest|guest|localhost|5672|/", "amqp://localhost:5672/"},
    {"amqp://host/", "guest|guest|host|5672|/", "amqp://host:5672/"},
    {"amqp://host//", "guest|guest|host|5672|/", "amqp://host:5672/"},
    {"amqp://host:1/%2F", "guest|guest|host|1|/", "amqp://host:1/"},
    {"amqp://my_host/a%2fb+c", "guest|guest|my_host|5672|a/b+c", "amqp://my_host:5672/a/b+c"},
    {" \tAMQP://ann:pw@Host/shop\r\n", "ann|pw|Host|5672|shop", "amqp://Host:5672/shop"},
    {"amqp://ann@host", "ann|guest|host|5672|/", "amqp://host:5672/"},
    {"amqp://ann:@host", "ann||host|5672|/", "amqp://host:5672/"},
    {"amqp://a%40b:p%2F%3A%23@host", "a@b|p/:#|host|5672|/", "amqp://host:5672/"},
    {"amqp://a@b.c:p@s:s^é 5%@host", "a@b.c|p@s:s^é 5%|host|5672|/", "amqp://host:5672/"},
    {"amqp://host/caf%C3%A9", "guest|guest|host|5672|café", "amqp://host:5672/café"},
    {"amqp://host/café", "guest|guest|host|5672|café", "amqp://host:5672/café"},
    {"amqp://host/a%0Ab", "guest|guest|host|5672|a\nb", "amqp://host:5672/a\\x0ab"},
    {"amqp://[::1]", "guest|guest|::1|5672|/", "amqp://[::1]:5672/"},
    {"amqp://ann:pw@[fd00::2]:65535/v", "ann|pw|fd00::2|65535|v", "amqp://[fd00::2]:65535/v"},
    {"amqps://host", "guest|guest|host|5671|/", "amqps://host:5671/"},
    {"mem://shop", "guest|guest|shop|0|/", "mem://shop"},
    {"mem://shop/?heartbeat=1", "guest|guest|shop|0|/", "mem://shop"},
};

START_TEST(reads_a_url_as_it_is_typed) {
    assert_ok(parse("%s", good[_i].url), &error);
    char parts[NAME_SIZE];
    text_format(parts, sizeof parts, "%s|%s|%s|%u|%s", login.user, login.password, address.host,
                address.port, address.vhost);
    ck_assert_str_eq(parts, good[_i].parts);
    ck_assert_str_eq(address.label, good[_i].label);
    ck_assert_int_eq(login.tls != NULL, address.scheme == SCHEME_AMQPS);
}
END_TEST

static const struct {
    const char *url;
    const char *words;
} bad[] = {
    {"", "must start with amqp://"},
    {"ann:secret@host:5672", "must start with amqp://"},
    {"http://ann:secret@host", "must start with amqp://"},
    {"amqp://ann:secret@host:0", "port"},
    {"amqp://ann:secret@host:65536", "port"},
    {"amqp://ann:secret@host:amqp", "port"},
    {"amqp://ann:secret", "port"},
    {"amqp://ann:secret@two words", "host"},
    {"amqp://::1", "[IPV6]"},
    {"amqp://ann:12/secret@host", "%2F"},
    {"amqp://ann:12?secret=x@host", "%3F"},
    {"amqp://ann:secret#@host", "%23"},
    {"amqp://host/a#b", "%23"},
    {"amqp://ann:secret%00@host", "password holds a zero byte"},
    {"amqp://host?password_file=a%00b", "zero byte"},
    {"amqp://host?hartbeat=5", "\"hartbeat\" is unknown; the keys are heartbeat, connection_t"},
    {"amqp://host?password=secret", "\"password\" is not supported: the keyfile must"},
    {"amqps://host?fail_if_no_peer_cert=true", "a setting of the broker"},
    {"amqp://host?channel_max=65536", "channel_max must be a number of channels from 0 to 65535"},
    {"amqp://host?frame_max=4095", "frame_max is under 4096"},
    {"amqp://host?verify=verify_peer", "verify needs amqps://"},
    {"amqps://host?verify=false", "verify_peer or verify_none"},
    {"amqp://host?heartbeat", "KEY=VALUE"},
    {"amqp://host?heartbeat=", "heartbeat is empty"},
    {"amqp://host?heartbeat=5s", "heartbeat must be a number of seconds"},
    {"amqp://host?heartbeat=-1", "from 0 to 65535"},
    {"amqp://host?heartbeat=65536", "from 0 to 65535"},
    {"amqp://host?connection_timeout=0", "milliseconds from 1"},
    {"amqp://host?cacertfile=ca.pem", "cacertfile needs amqps://"},
    {"amqp://host?auth_mechanism=magic", "plain or external"},
    {"amqps://host?auth_mechanism=EXTERNAL", "needs amqps:// and a certfile"},
    {"amqps://host?keyfile=key.pem", "keyfile needs a certfile"},
    {"amqps://host?cacertfile=/no/ca.pem", "cacertfile /no/ca.pem: No such file"},
    {"amqps://host?certfile=/no/me.pem", "certfile /no/me.pem: No such file"},
    {"amqp://host?password_file=/no/file", "password_file /no/file: No such file"},
    {"amqp://host?password_file=/", "Is a directory"},
    {"amqp://host?password_file=/dev/zero", "over 32767 bytes"},
    {"amqp://host?password_file=a&credentials_file=b", "both"},
    {"mem://shop:5672", "no port or vhost"},
    {"mem://shop/floor", "no port or vhost"},
};

START_TEST(names_what_is_wrong_and_never_the_password) {
    ck_assert(!parse("%s", bad[_i].url));
    assert_error(&error, WARREN_INVALID, bad[_i].words);
    ck_assert_ptr_null(strstr(error.message, "secret"));
}
END_TEST

START_TEST(reads_the_query) {
    assert_ok(parse("amqps://host"), &error);
    ck_assert_uint_eq(address.heartbeat_seconds, 30);
    ck_assert_uint_eq(address.connect_timeout_ms, 0);
    ck_assert_str_eq(address.tls_name, "host");
    assert_ok(parse("amqps://host?heartbeat=0&connection_timeout=250&server_name_indication=mq"),
              &error);
    ck_assert_uint_eq(address.heartbeat_seconds, 0);
    ck_assert_uint_eq(address.connect_timeout_ms, 250);
    ck_assert_str_eq(address.tls_name, "mq");
}
END_TEST

START_TEST(reads_the_keys_of_rabbitmqs_own_clients) {
    assert_ok(parse("amqps://host?verify=verify_peer&channel_max=7&frame_max=8192"
                    "&auth_mechanism=amqplain&auth_mechanism=PLAIN&auth_mechanism=amqplain"),
              &error);
    ck_assert(!address.skips_verification && !address.omits_sni);
    ck_assert_uint_eq(address.channel_max, 7);
    ck_assert_uint_eq(address.frame_max, 8192);
    ck_assert_uint_eq(address.mechanism_count, 2);
    ck_assert(address.mechanisms[0] == MECHANISM_AMQPLAIN &&
              address.mechanisms[1] == MECHANISM_PLAIN);
    assert_ok(parse("amqps://host?verify=verify_none&server_name_indication=disable"), &error);
    ck_assert(address.skips_verification && address.omits_sni);
    ck_assert_str_eq(address.tls_name, "host");
}
END_TEST

START_TEST(a_file_that_is_a_descriptor_is_read_only_once) {
    assert_ok(parse_with_file("password_file", "pw"), &error);
    ck_assert(!credential_source_can_change(address.credentials, CREDENTIAL_ALL));
}
END_TEST

START_TEST(reads_the_expiry_of_a_token) {
    static const struct {
        const char *token;
        int64_t expiry_ms;
    } cases[] = {
        {"h.eyJleHAiOjEyfQ.s", 12000},                  /* {"exp":12} */
        {"h.eyJleHAiOjEyfQ==.s", 12000},                /* The same, padded. */
        {"h.eyJhIjoiPz8_Pj4-IiwiZXhwIjozLjV9.s", 3000}, /* {"a":"???>>>","exp":3.5} */
        {"h.eyJleHAiOi0xfQ.s", 1},                      /* {"exp":-1} */
        {"h.eyJleHAiOjFlMzB9.s", JWT_NEVER_EXPIRES},    /* {"exp":1e30} */
        {"h.e30.s", JWT_NEVER_EXPIRES},                 /* {} */
        {"h.eyJleHAiOjEyfQ.", JWT_NOT_A_TOKEN},
        {"h.eyJleHAiOj", JWT_NOT_A_TOKEN},
        {"my.plain.password", JWT_NOT_A_TOKEN},
        {"", JWT_NOT_A_TOKEN},
    };
    for (size_t i = 0; i < LENGTH_OF(cases); i++)
        ck_assert_int_eq(jwt_expiry_ms(cases[i].token), cases[i].expiry_ms);
}
END_TEST

START_TEST(refuses_a_part_just_past_its_limit) {
    assert_ok(parse("amqp://%0255d:%015000d@%0255d/%0255d", 0, 0, 0, 0), &error);
    ck_assert(!parse("amqp://%0256d@host", 0));
    assert_error(&error, WARREN_INVALID, "user is over 255 bytes");
    ck_assert(!parse("amqp://%0256d", 0));
    assert_error(&error, WARREN_INVALID, "host is over 255 bytes");
    ck_assert(!parse("amqp://host/%0256d", 0));
    assert_error(&error, WARREN_INVALID, "vhost is over 255 bytes");
    ck_assert(!parse("amqp://host/%017000d", 0));
    assert_error(&error, WARREN_INVALID, "the URL is over");
}
END_TEST

START_TEST(any_escaped_text_comes_back_whole) {
    uint64_t seed = 1;
    for (int round = 0; round < 500; round++) {
        char text[40] = "";
        for (uint32_t left = 1 + test_random(&seed, sizeof text - 1); left; left--)
            text[left - 1] = (char)(1 + test_random(&seed, UINT8_MAX));
        char *escaped = evhttp_uriencode(text, -1, false);
        assert_ok(parse("amqp://%s:%s@host/%s", escaped, escaped, escaped), &error);
        free(escaped);
        ck_assert_str_eq(login.user, text);
        ck_assert_str_eq(login.password, text);
        ck_assert_str_eq(address.vhost, text);
    }
}
END_TEST

START_TEST(takes_a_login_from_a_file_as_editors_save_it) {
    assert_ok(parse_with_file("password_file", " p:w%41 \r\n"), &error);
    ck_assert_str_eq(login.user, "ann");
    ck_assert_str_eq(login.password, " p:w%41 ");
    assert_ok(parse_with_file("credentials_file", "\xEF\xBB\xBFjoe:p:w\n\n"), &error);
    ck_assert_str_eq(login.user, "joe");
    ck_assert_str_eq(login.password, "p:w");
    assert_ok(parse_with_file("password_file", "pw \r\n \t\r\n  "), &error);
    ck_assert_str_eq(login.password, "pw ");
    assert_ok(parse_with_file("password_file", "e30.e30.c2ln \t\r\n"), &error);
    ck_assert_str_eq(login.password, "e30.e30.c2ln");
}
END_TEST

START_TEST(refuses_a_file_of_another_shape_without_quoting_it) {
    static const char *const cases[][3] = {
        {"password_file", "\n", "one line"},
        {"password_file", "secret\nsecret\n", "one line"},
        {"credentials_file", "secret\n", "USER:PASSWORD"},
        {"cacertfile", "secret\n", "must be PEM"},
        {"certfile", "secret\n", "must be PEM"},
    };
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        ck_assert(!parse_with_file(cases[i][0], cases[i][1]));
        assert_error(&error, WARREN_INVALID, cases[i][0]);
        assert_error(&error, WARREN_INVALID, cases[i][2]);
        ck_assert_ptr_null(strstr(error.message, "secret"));
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("address");
    TCase *tests = test_case(suite, "address");
    tcase_add_loop_test(tests, reads_a_url_as_it_is_typed, 0, LENGTH_OF(good));
    tcase_add_loop_test(tests, names_what_is_wrong_and_never_the_password, 0, LENGTH_OF(bad));
    tcase_add_test(tests, reads_the_query);
    tcase_add_test(tests, reads_the_keys_of_rabbitmqs_own_clients);
    tcase_add_test(tests, a_file_that_is_a_descriptor_is_read_only_once);
    tcase_add_test(tests, reads_the_expiry_of_a_token);
    tcase_add_test(tests, refuses_a_part_just_past_its_limit);
    tcase_add_test(tests, any_escaped_text_comes_back_whole);
    tcase_add_test(tests, takes_a_login_from_a_file_as_editors_save_it);
    tcase_add_test(tests, refuses_a_file_of_another_shape_without_quoting_it);
    return suite;
}
