/* Opening a node: what is refused, and how the cause is named. */
#include "channel/node.h"
#include "core/text.h"
#include "support/loopback.h"
#include "support/rig.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static void assert_refused(const char *url, unsigned timeout_ms, warren_error_kind kind,
                           const char *words) {
    warren_error error = {0};
    ck_assert(
        !warren_node_open(url, &(warren_node_options){.connect_timeout_ms = timeout_ms}, &error));
    assert_error(&error, kind, words);
    ck_assert(!strstr(error.message, "s3cret"));
}

START_TEST(a_wrong_password_or_vhost_is_named) {
    const char *own = test_url(ON_RABBITMQ);
    const char *host = strrchr(own, '@');
    char url[NAME_SIZE];
    text_format(url, sizeof url, "amqp://guest:s3cret%s", host);
    assert_refused(url, PATIENCE_MS, WARREN_DENIED, "guest");
    text_format(url, sizeof url, "%.*s/elsewhere", (int)(host + strcspn(host, "/") - own), own);
    assert_refused(url, PATIENCE_MS, WARREN_DENIED, "elsewhere");
}

START_TEST(a_wrong_url_and_a_broker_that_is_down_or_silent_are_named) {
    uint16_t port = 0;
    const int server = loopback_bind(SOCK_STREAM, &port);
    char url[NAME_SIZE];
    text_format(url, sizeof url, "http://guest:s3cret@127.0.0.1:%u", port);
    assert_refused(url, PATIENCE_MS, WARREN_INVALID, "amqp");
    text_format(url, sizeof url, "amqp://guest:s3cret@127.0.0.1:%u", port);
    assert_refused(url, PATIENCE_MS, WARREN_UNREACHABLE, "refused");
    ck_assert_int_eq(listen(server, 1), 0);
    assert_refused(url, GLANCE_MS, WARREN_UNREACHABLE, "50 ms");
    close(server);
}

START_TEST(the_first_failure_survives_a_chain_of_null_handles) {
    warren_error error = {0};
    warren_node *node =
        warren_node_open(test_url(ON_MEMORY), &(warren_node_options){.pool_size = 1001}, &error);
    warren_process *process = warren_process_open(node, "chain", NULL, &error);
    ck_assert(!warren_process_start(process, &error));
    ck_assert(!warren_timer_open(warren_basic(node), 0, 0, add_to_tally, NULL, &error));
    warren_rpc_client *client = warren_rpc_client_open(process, "calc", NULL, &error);
    ck_assert(!warren_call_json(client, "add", json_object(), NULL, &error));
    ck_assert(
        !warren_future_wait(warren_call_future(client, "add", NULL, NULL, &error), 0, &error));
    assert_error(&error, WARREN_INVALID, "pool_size is 1001");
    warren_rpc_client_close(client);
    warren_process_close(process);
    warren_node_close(node);
}

START_TEST(a_first_pause_is_never_cut_short_by_the_longest) {
    enum { MINUTE_MS = 60000 };
    warren_node *node = rig_node(ON_MEMORY, &(warren_node_options){.reconnect_min_ms = MINUTE_MS});
    const instant start = clock_now();
    ck_assert_int_ge(backoff_jittered_deadline(node->settings.connection.backoff, 0),
                     clock_add_ms(start, MINUTE_MS / 2));
    warren_node_close(node);
    warren_error error = {0};
    const warren_node_options crossed = {.reconnect_min_ms = 200, .reconnect_max_ms = 100};
    ck_assert(!warren_node_open(test_url(ON_MEMORY), &crossed, &error));
    assert_error(&error, WARREN_INVALID, "reconnect_max_ms is 100, less than reconnect_min_ms");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("node");
    TCase *tests = test_case(suite, "opening");
    tcase_add_test(tests, a_wrong_password_or_vhost_is_named);
    tcase_add_test(tests, a_wrong_url_and_a_broker_that_is_down_or_silent_are_named);
    tcase_add_test(tests, the_first_failure_survives_a_chain_of_null_handles);
    tcase_add_test(tests, a_first_pause_is_never_cut_short_by_the_longest);
    return suite;
}
