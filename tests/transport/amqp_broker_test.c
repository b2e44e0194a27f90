/* The AMQP transport against a real RabbitMQ, some of it through a faulty network. */
#include "core/container.h"
#include "core/headers.h"
#include "core/limits.h"
#include "support/proxy.h"
#include "support/wire_client.h"
#include "transport/amqp/frame.h"
#include "transport/credential_source.h"

#include <math.h>

static struct proxy *proxy;
static struct wire_client *client;

static void open_proxy(void) {
    proxy = proxy_open(test_url(ON_RABBITMQ));
}

static void close_all(void) {
    wire_client_destroy(client);
    proxy_close(proxy);
}

static void consume(const char *query) {
    client = wire_client_open("%s%s", proxy_url(proxy), query);
    wire_client_consume(client);
}

/* HOST:PORT/VHOST */
static const char *after_login(void) {
    const char *url = proxy_url(proxy);
    return strstr(url, "127.0.0.1");
}

START_TEST(a_wrong_password_is_named_and_not_quoted) {
    client = wire_client_open("amqp://guest:hunter2@%s", after_login());
    assert_ends_with(client, WARREN_DENIED, "wrong user or password for \"guest\"");
    assert_error(&client->cause, WARREN_DENIED, client->address.label);
    ck_assert_ptr_null(strstr(client->cause.message, "hunter2"));
}
END_TEST

START_TEST(a_wrong_vhost_is_named) {
    const char *url = proxy_url(proxy);
    const char *host = after_login();
    client = wire_client_open("%.*s/nowhere", (int)(host + strcspn(host, "/") - url), url);
    assert_ends_with(client, WARREN_DENIED, "refused the vhost: NOT_ALLOWED - vhost nowhere");
}
END_TEST

START_TEST(a_closed_port_is_named) {
    proxy_refuse(proxy, true);
    client = wire_client_open("%s", proxy_url(proxy));
    assert_ends_with(client, WARREN_UNREACHABLE, "Connection refused");
    assert_error(&client->cause, WARREN_UNREACHABLE, client->address.label);
    wire_client_destroy(client);
    proxy_refuse(proxy, false);
    consume("");
}
END_TEST

START_TEST(a_cut_connection_ends) {
    consume("");
    proxy_cut(proxy);
    assert_ends_with(client, WARREN_UNREACHABLE, "lost the connection to amqp://127.0.0.1:");
}
END_TEST

START_TEST(heartbeats_keep_an_idle_link) {
    enum { BEATS = 9 }; /* Longer than either side bears silence. */
    consume("?heartbeat=1");
    const size_t goal = proxy_counts(proxy).bytes_to_broker + (size_t)BEATS * FRAME_OVERHEAD;
    assert_eventually(proxy_counts(proxy).bytes_to_broker >= goal || tally_count(&client->closed));
    ck_assert_msg(!tally_count(&client->closed), "%s", client->cause.message);
    wire_client_echo(client, wire_noise(1));
}
END_TEST

START_TEST(heartbeats_find_a_stalled_link) {
    consume("?heartbeat=1");
    proxy_stall(proxy, PROXY_TO_CLIENT);
    assert_ends_with(client, WARREN_UNREACHABLE, "no heartbeat from the broker for 2 s");
}
END_TEST

START_TEST(bodies_of_any_size_arrive_whole) {
    enum { FULL = FRAME_MAX - FRAME_OVERHEAD };
    static const size_t sizes[] = {0, 1, 8191, 8192, 16001, FULL - 1, FULL, FULL + 1, 3 << 20};
    consume("");
    for (size_t i = 0; i < LENGTH_OF(sizes); i++)
        wire_client_echo(client, wire_noise(sizes[i]));
}
END_TEST

START_TEST(frames_arrive_whole_however_the_bytes_are_split) {
    proxy_split(proxy, 1);
    consume("");
    wire_client_echo(client, wire_noise(300));
    proxy_split(proxy, 997);
    wire_client_echo(client, wire_noise((size_t)3 * FRAME_MAX));
    wire_client_close(client);
    assert_ends_with(client, WARREN_OK, "");
}
END_TEST

START_TEST(a_stalled_link_congests_and_then_drains) {
    consume("");
    proxy_stall(proxy, PROXY_TO_BROKER);
    const long sent = wire_client_congest(client);
    proxy_stall(proxy, PROXY_NEITHER);
    tally_await(&client->drained, 1);
    tally_await(&client->received, sent);
    ck_assert(!wire_client_is_congested(client));
}
END_TEST

static void assert_same_fields(const struct field *arrived, const struct field *sent) {
    for (; sent; sent = sent->next, arrived = arrived->next) {
        ck_assert_ptr_nonnull(arrived);
        ck_assert_pstr_eq(arrived->name, sent->name);
        ck_assert_int_eq(arrived->kind, sent->kind);
        if (sent->kind == FIELD_TEXT || sent->kind == FIELD_BYTES) {
            ck_assert_uint_eq(arrived->size, sent->size);
            ck_assert_mem_eq(arrived->text, sent->text, sent->size);
        }
        if (sent->kind == FIELD_LIST || sent->kind == FIELD_TABLE)
            assert_same_fields(arrived->items, sent->items);
    }
    ck_assert_ptr_null(arrived);
}

START_TEST(every_kind_of_header_comes_back) {
    struct field empty_list = {.kind = FIELD_LIST};
    struct field item = {.next = &empty_list, .kind = FIELD_INTEGER, .integer = -1};
    struct field member = {.name = "list", .kind = FIELD_LIST, .items = &item};
    const struct field fields[] = {
        {.name = "a", .kind = FIELD_NULL},
        {.name = "b", .kind = FIELD_BOOLEAN, .boolean = true},
        {.name = "c", .kind = FIELD_INTEGER, .integer = INT64_MIN},
        {.name = "d", .kind = FIELD_INTEGER, .integer = INT32_MAX + 1LL},
        {.name = "e", .kind = FIELD_REAL, .real = -19.99},
        {.name = "f", .kind = FIELD_DECIMAL, .decimal = {1999, 2}},
        {.name = "g", .kind = FIELD_TIMESTAMP, .integer = 1900000000},
        {.name = "h", .kind = FIELD_TEXT, .text = "café", .size = 5},
        {.name = "i", .kind = FIELD_TEXT, .text = "", .size = 0},
        {.name = "j", .kind = FIELD_BYTES, .text = "\0\xff", .size = 2},
        {.name = "k", .kind = FIELD_TABLE, .items = &member},
        {.name = "l", .kind = FIELD_TABLE},
    };
    consume("");
    warren_message *sent = wire_noise(1);
    for (size_t i = 0; i < LENGTH_OF(fields); i++)
        ck_assert(message_set_field(sent, &fields[i]));
    const warren_message *arrived = wire_client_echo(client, warren_message_ref(sent));
    assert_same_fields(arrived->headers, sent->headers);
    json_t *before = warren_message_headers(sent);
    json_t *after = warren_message_headers(arrived);
    ck_assert(json_equal(before, after));
    json_decref(before);
    json_decref(after);
    warren_message_release(sent);
}
END_TEST

START_TEST(every_property_comes_back) {
    consume("");
    char user[NAME_SIZE];
    credential_source_user(client->address.credentials, user);
    const char *const values[PROPERTY_COUNT] = {"a/b",   "gzip", "id",    "app", "add",
                                                "reply", "",     "60000", user};
    warren_message *sent = wire_noise(1);
    for (enum property property = 0; property < PROPERTY_COUNT; property++)
        ck_assert(message_set_text(sent, property, values[property]));
    ck_assert(warren_message_set_header(sent, "between", "the properties"));
    sent->persistent = true;
    sent->priority = 7;
    sent->timestamp = 1900000000;
    const warren_message *arrived = wire_client_echo(client, sent);
    for (enum property property = 0; property < PROPERTY_COUNT; property++)
        ck_assert_pstr_eq(message_text(arrived, property), values[property]);
    ck_assert(arrived->persistent && arrived->priority == 7 && arrived->timestamp == 1900000000);
}
END_TEST

static warren_message *nested(int depth) {
    struct field levels[LIMIT_HEADER_DEPTH + 1];
    for (int i = 1; i < depth; i++)
        levels[i] = (struct field){
            .name = "k", .kind = FIELD_TABLE, .items = i + 1 < depth ? &levels[i + 1] : NULL};
    warren_message *message = wire_noise(5);
    ck_assert(message_set_field(message, &levels[1]));
    return message;
}

START_TEST(headers_past_the_depth_limit_fail_only_their_message) {
    consume("");
    const warren_message *deep = wire_client_echo(client, nested(LIMIT_HEADER_DEPTH + 1));
    ck_assert_int_eq(deep->fault_kind, WARREN_TOO_LARGE);
    ck_assert_str_eq(deep->headers->name, HEADER_UNDECODED);
    ck_assert(message_is_sound(wire_client_echo(client, nested(LIMIT_HEADER_DEPTH))));
}
END_TEST

START_TEST(a_real_that_erlang_lacks_travels_as_null) {
    consume("");
    warren_message *sent = wire_noise(1);
    message_set_field(sent, &(struct field){NULL, "k", FIELD_REAL, .real = _i ? INFINITY : NAN});
    ck_assert_int_eq(wire_client_echo(client, sent)->headers->kind, FIELD_NULL);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("amqp on a broker");
    TCase *tests = test_case(suite, "broker");
    tcase_add_checked_fixture(tests, open_proxy, close_all);
    tcase_add_test(tests, a_wrong_password_is_named_and_not_quoted);
    tcase_add_test(tests, a_wrong_vhost_is_named);
    tcase_add_test(tests, a_closed_port_is_named);
    tcase_add_test(tests, a_cut_connection_ends);
    tcase_add_test(tests, heartbeats_keep_an_idle_link);
    tcase_add_test(tests, heartbeats_find_a_stalled_link);
    tcase_add_test(tests, bodies_of_any_size_arrive_whole);
    tcase_add_test(tests, frames_arrive_whole_however_the_bytes_are_split);
    tcase_add_test(tests, a_stalled_link_congests_and_then_drains);
    tcase_add_test(tests, every_kind_of_header_comes_back);
    tcase_add_test(tests, every_property_comes_back);
    tcase_add_test(tests, headers_past_the_depth_limit_fail_only_their_message);
    tcase_add_loop_test(tests, a_real_that_erlang_lacks_travels_as_null, 0, 2);
    return suite;
}
