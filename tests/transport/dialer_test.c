/* Name lookup and connecting, against a name server on loopback that the test plays. */
#include "core/container.h"
#include "support/harness.h"
#include "support/loopback.h"
#include "support/tally.h"
#include "transport/amqp/dialer.h"

#include <event2/dns.h>
#include <event2/dns_struct.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <strings.h>
#include <sys/mman.h>
#include <unistd.h>

static struct loop loop;
static struct dialer dialer;
static struct evdns_server_port *name_server;
static int name_socket;
static uint16_t dead_name_port; /* If set, that server comes first and answers nothing. */
static int resolver_file;
static int listener;
static int deaf; /* Holds the listener's port on 127.0.0.2, and refuses. */
static uint16_t port;

static struct tally asked, done;
static int dialed;
static warren_error failure;

static bool is_about(const struct evdns_server_question *question, const char *name) {
    return strcasecmp(question->name, name) == 0;
}

static void on_question(struct evdns_server_request *request, void *unused) {
    const struct evdns_server_question *question = request->questions[0];
    const uint32_t addresses[] = {htonl(INADDR_LOOPBACK + 1), htonl(INADDR_LOOPBACK)};
    const bool for_ipv4 = question->type == EVDNS_TYPE_A;
    const bool known = is_about(question, "two.test") || is_about(question, "half.test");
    if (is_about(question, "silent.test") || (is_about(question, "half.test") && !for_ipv4)) {
        evdns_server_request_drop(request);
    } else {
        if (known && for_ipv4)
            evdns_server_request_add_a_reply(request, question->name, LENGTH_OF(addresses),
                                             addresses, 1);
        evdns_server_request_respond(request, known ? DNS_ERR_NONE : DNS_ERR_NOTEXIST);
    }
    tally_add(&asked);
}

static void on_done(struct dialer *unused, int socket, const warren_error *error) {
    dialed = socket;
    if (error)
        failure = *error;
    tally_add(&done);
}

static void serve_and_dial(void *host) {
    name_server = evdns_add_server_port_with_base(loop.base, name_socket, 0, on_question, NULL);
    dialer_start(&dialer, host, port);
}

static void dial(const char *host) {
    static char path[sizeof "/dev/fd/2147483647"];
    uint16_t name_port = 0;
    name_socket = loopback_bind(SOCK_DGRAM | SOCK_NONBLOCK, &name_port);
    resolver_file = memfd_create("resolv.conf", MFD_CLOEXEC);
    if (dead_name_port)
        dprintf(resolver_file, "options timeout:3600\nnameserver 127.0.0.1:%u\n", dead_name_port);
    dprintf(resolver_file, "nameserver 127.0.0.1:%u\nsearch test\n", name_port);
    snprintf(path, sizeof path, "/dev/fd/%d", resolver_file);

    listener = loopback_bind(SOCK_STREAM, &port);
    ck_assert_int_eq(listen(listener, 1), 0);
    struct sockaddr_in second = loopback_address(port);
    second.sin_addr.s_addr = htonl(INADDR_LOOPBACK + 1);
    deaf = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(bind(deaf, (struct sockaddr *)&second, sizeof second), 0);

    dialed = -1;
    dialer = (struct dialer){&loop, path, test_patience(), on_done};
    assert_ok(loop_start(&loop, &failure), &failure);
    loop_call(&loop, serve_and_dial, (void *)host);
}

static void stop_on_loop(void *unused) {
    dialer_stop(&dialer);
    evdns_close_server_port(name_server);
}

static void stop(void) {
    loop_call(&loop, stop_on_loop, NULL);
    loop_stop(&loop);
    loop_destroy(&loop);
    const int descriptors[] = {name_socket, resolver_file, listener, deaf, dialed};
    for (size_t i = 0; i < LENGTH_OF(descriptors); i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
}

START_TEST(a_numeric_host_asks_nobody_and_gives_a_tuned_socket) {
    dial("127.0.0.1");
    tally_await(&done, 1);
    int no_delay = 0;
    getsockopt(dialed, IPPROTO_TCP, TCP_NODELAY, &no_delay, &(socklen_t){sizeof no_delay});
    ck_assert(no_delay);
    ck_assert_int_eq(fcntl(dialed, F_GETFD), FD_CLOEXEC);
    ck_assert(fcntl(dialed, F_GETFL) & O_NONBLOCK);
    stop();
    ck_assert_int_eq(tally_count(&asked), 0);
}
END_TEST

START_TEST(every_address_of_a_name_is_tried) {
    static const char *const names[] = {"two.test", "two", "half.test"};
    dial(names[_i]);
    tally_await(&done, 1);
    assert_ok(dialed >= 0, &failure);
    stop();
}
END_TEST

START_TEST(an_unknown_name_is_no_such_host) {
    dial("unknown.test");
    tally_await(&done, 1);
    assert_error(&failure, WARREN_UNREACHABLE, "no such host");
    stop();
}
END_TEST

START_TEST(a_lookup_can_be_stopped_while_it_waits) {
    dial(_i ? "half.test" : "silent.test");
    tally_await(&asked, 2);
    stop();
    ck_assert(_i || tally_count(&done) == 0);
}
END_TEST

START_TEST(a_dead_name_server_is_passed_over) {
    const int dead = loopback_bind(SOCK_DGRAM, &dead_name_port);
    dial(_i ? "two" : "two.test");
    tally_await(&done, 1);
    assert_ok(dialed >= 0, &failure);
    stop();
    close(dead);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("dialer");
    TCase *tests = test_case(suite, "dialer");
    tcase_add_test(tests, a_numeric_host_asks_nobody_and_gives_a_tuned_socket);
    tcase_add_loop_test(tests, every_address_of_a_name_is_tried, 0, 3);
    tcase_add_test(tests, an_unknown_name_is_no_such_host);
    tcase_add_loop_test(tests, a_lookup_can_be_stopped_while_it_waits, 0, 2);
    tcase_add_loop_test(tests, a_dead_name_server_is_passed_over, 0, 2);
    return suite;
}
