/* The HTTP endpoint, as a client of its port sees it. */
#include "core/text.h"
#include "observe/clinic.h"
#include "support/json_allocator.h"
#include "support/loopback.h"
#include "support/proxy.h"

#include <arpa/inet.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum { PAGE_SIZE = 1 << 16 };

static warren_node *node;
static warren_monitor *monitor;
static uint16_t port;
static char page[PAGE_SIZE];

static void open_monitor(const char *url) {
    node = rig_node_at(url, NULL);
    monitor = warren_monitor_open(node, &(warren_monitor_options){.any_port = true}, &error);
    assert_ok(monitor, &error);
    port = (uint16_t)warren_monitor_port(monitor);
}

static void close_node(void) {
    tally_add(&released);
    warren_node_close(node);
}

static int dial(void) {
    const struct sockaddr_in address = loopback_address(port);
    const int peer = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert_int_eq(connect(peer, (const struct sockaddr *)&address, sizeof address), 0);
    return peer;
}

/* Reads into `page` until the other side closes. */
static void read_to_end(int peer) {
    size_t size = 0;
    for (ssize_t count = 1; count > 0; size += count > 0 ? (size_t)count : 0) {
        ck_assert_int_eq(poll(&(struct pollfd){peer, POLLIN}, 1, PATIENCE_MS), 1);
        count = read(peer, page + size, sizeof page - size - 1);
    }
    page[size] = '\0';
    close(peer);
}

/* The status, or 0 if there was no answer. */
static long exchange(const char *request) {
    const int peer = dial();
    send(peer, request, strlen(request), MSG_NOSIGNAL);
    read_to_end(peer);
    return *page ? strtol(page + strlen("HTTP/1.1"), NULL, 10) : 0;
}

static long get(const char *path) {
    char request[NAME_SIZE];
    text_format(request, sizeof request, "GET %s HTTP/1.1\r\nHost: test\r\n\r\n", path);
    return exchange(request);
}

#define assert_page_has(words) ck_assert_msg(strstr(page, words), "no %s in %.900s", words, page)

START_TEST(it_serves_metrics_and_tells_of_a_stuck_handler_while_that_lasts) {
    use_own_json_allocator();
    open_monitor(test_url(_i));
    rig_server(impatient_process(node, "worker"), "clinic", clinic, NULL);
    warren_rpc_client *client = rig_client(warren_basic(node), "clinic");
    ck_assert(!try_call(client, "fail"));
    warren_future_release(warren_call_future(client, "wait", NULL, NULL, &error));
    tally_await(&entered, 1);

    assert_eventually(get("/health") == 503);
    assert_page_has("is stuck");
    ck_assert_int_eq(get("/alive"), 503);
    ck_assert_int_eq(get("/metrics"), 200);
    assert_page_has("Content-Type: text/plain; version=0.0.4");
    assert_page_has(
        "\nwarren_failures_total{role=\"server\",name=\"clinic\",operation=\"fail\"} 1\n");
    assert_page_has(
        "\nwarren_messages_total{role=\"server\",name=\"clinic\",operation=\"echo\"} 0\n");
    assert_page_has("\nwarren_in_flight{role=\"server\",name=\"clinic\"} 1\n");
    ck_assert_int_eq(get("/report"), 200);
    assert_page_has("\"stuck\":true");

    tally_add(&released);
    assert_eventually(get("/health") == 200);
    assert_page_has("\r\n\r\nok\n");
}

START_TEST(without_its_broker_it_is_alive_but_not_healthy) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    open_monitor(proxy_url(proxy));
    ck_assert_int_eq(get("/health"), 200);
    proxy_refuse(proxy, true);
    proxy_cut(proxy);
    assert_eventually(get("/health") == 503);
    assert_page_has("the broker is away");
    ck_assert_int_eq(get("/alive"), 200);
    get("/metrics");
    assert_page_has("\nwarren_connected 0\n");
    proxy_refuse(proxy, false);
    assert_eventually(get("/health") == 200);
    warren_node_close(node);
    node = NULL;
    proxy_close(proxy);
}

START_TEST(paths_work_as_people_type_them_and_others_list_the_pages) {
    open_monitor(test_url(ON_MEMORY));
    ck_assert_int_eq(get("/health/"), 200);
    ck_assert_int_eq(get("/metrics?name=x"), 200);
    ck_assert_int_eq(exchange("GET /health HTTP/1.0\n\n"), 200);
    ck_assert_int_eq(exchange("HEAD /health HTTP/1.1\r\n\r\n"), 200);
    ck_assert_str_eq(strstr(page, "\r\n\r\n"), "\r\n\r\n");
    ck_assert_int_eq(get("/healthy"), 404);
    ck_assert_int_eq(get("/"), 404);
    assert_page_has("/metrics\n/health\n");
}

START_TEST(bad_requests_are_refused_and_silent_ones_hold_up_nobody) {
    open_monitor(test_url(ON_MEMORY));
    const int silent = dial();
    static char huge[PAGE_SIZE];
    text_format(huge, sizeof huge, "GET /health HTTP/1.1\r\nCookie: %20000s\r\n\r\n", "x");
    const char *const requests[] = {
        huge,
        "nonsense\r\n\r\n",
        "POST /metrics HTTP/1.1\r\nContent-Length: 0\r\n\r\n",
        "GET /metrics HTTP/1.1\r\nContent-Length: 1000000000\r\n\r\n",
    };
    for (size_t i = 0; i < sizeof requests / sizeof *requests; i++) {
        const long status = exchange(requests[i]);
        ck_assert_msg(status == 0 || status >= 400, "request %zu got %ld", i, status);
    }
    ck_assert_int_eq(get("/health"), 200);
    warren_monitor_close(monitor);
    read_to_end(silent);
}

START_TEST(a_request_that_trickles_in_is_cut_off) {
    open_monitor(test_url(ON_MEMORY));
    const int peer = dial();
    assert_eventually(send(peer, "G", 1, MSG_NOSIGNAL) < 0 ||
                      poll(&(struct pollfd){peer, POLLIN}, 1, GLANCE_MS) == 1);
    close(peer);
    ck_assert_int_eq(get("/alive"), 200);
}

START_TEST(past_its_rate_connections_wait_their_turn) {
    open_monitor(test_url(ON_MEMORY));
    for (int i = 0; i < 60; i++)
        ck_assert_int_eq(get("/alive"), 200);
}

/* The address that this program's socket on `port` listens at. */
static in_addr_t listening_address(void) {
    for (int descriptor = 0; descriptor < FD_SETSIZE; descriptor++) {
        struct sockaddr_in address = {0};
        socklen_t size = sizeof address;
        if (getsockname(descriptor, (struct sockaddr *)&address, &size) == 0 &&
            address.sin_family == AF_INET && ntohs(address.sin_port) == port)
            return ntohl(address.sin_addr.s_addr);
    }
    return INADDR_NONE;
}

START_TEST(it_listens_on_loopback_until_it_closes_and_names_a_port_it_cannot_have) {
    open_monitor(test_url(ON_MEMORY));
    ck_assert_uint_eq(listening_address(), INADDR_LOOPBACK);
    ck_assert(!warren_monitor_open(node, &(warren_monitor_options){.port = port}, &error));
    assert_error(&error, WARREN_CONFLICT, "cannot listen on 127.0.0.1 port");
    ck_assert(!warren_monitor_open(node, &(warren_monitor_options){.port = 65536}, &error));
    assert_error(&error, WARREN_INVALID, "65535");
    warren_monitor_close(monitor);
    ck_assert_uint_eq(listening_address(), INADDR_NONE);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("monitor");
    TCase *tests = test_case(suite, "http");
    tcase_add_checked_fixture(tests, NULL, close_node);
    add_on_both_transports(tests, it_serves_metrics_and_tells_of_a_stuck_handler_while_that_lasts);
    tcase_add_test(tests, without_its_broker_it_is_alive_but_not_healthy);
    tcase_add_test(tests, paths_work_as_people_type_them_and_others_list_the_pages);
    tcase_add_test(tests, bad_requests_are_refused_and_silent_ones_hold_up_nobody);
    tcase_add_test(tests, a_request_that_trickles_in_is_cut_off);
    tcase_add_test(tests, past_its_rate_connections_wait_their_turn);
    tcase_add_test(tests, it_listens_on_loopback_until_it_closes_and_names_a_port_it_cannot_have);
    return suite;
}
