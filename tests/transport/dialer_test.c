/* Name lookup and connecting, against a name server on loopback that the test plays. */
#include "core/container.h"
#include "support/harness.h"
#include "support/loopback.h"
#include "support/tally.h"
#include "transport/amqp/dialer.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <event2/dns.h>
#include <event2/dns_struct.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <nss.h>
#include <resolv.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/resource.h>
#include <unistd.h>
#include <warren/node.h>

/* One query for A and one for AAAA, at each attempt, for the name and in each search domain. */
enum { MOST_QUERIES = 2 * 4 * 3 };

static struct loop loop;
static struct dialer dialer;
static struct evdns_server_port *name_server;
static int name_socket;
static uint16_t name_port;
static uint16_t dead_name_port;     /* If set, that server comes first and answers nothing. */
static atomic_int resolver_timeout; /* In seconds, of the latest lookup. */
static int listener;                /* On 127.0.0.2. */
static int deaf; /* Holds the listener's port on 127.0.0.1, which is tried first, and refuses. */
static uint16_t port;

static bool has_no_socket; /* Descriptors run out once the resolver has read its files. */

static struct tally asked, done;
static int dialed;
static warren_error failure;

/*
 * Points the calling thread's resolver at the test's name servers, and calls the C library. Unlike
 * a mount namespace with its own resolv.conf, this also works in a container.
 */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                struct addrinfo **found) {
    if (!(_res.options & RES_INIT) && res_init() != 0)
        return EAI_SYSTEM;
    resolver_timeout = _res.retrans;
    _res.nscount = 0;
    if (dead_name_port)
        _res.nsaddr_list[_res.nscount++] = loopback_address(dead_name_port);
    _res.nsaddr_list[_res.nscount++] = loopback_address(name_port);
    __typeof__(getaddrinfo) *original = NULL;
    *(void **)&original = dlsym(RTLD_NEXT, "getaddrinfo");
    struct rlimit usual;
    if (!has_no_socket || getrlimit(RLIMIT_NOFILE, &usual) != 0)
        return original(host, service, hints, found);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max});
    errno = 0;
    const int status = original(host, service, hints, found);
    setrlimit(RLIMIT_NOFILE, &usual);
    return status;
}

static bool is_about(const struct evdns_server_question *question, const char *name) {
    return strcasecmp(question->name, name) == 0;
}

static void on_question(struct evdns_server_request *request, void *unused) {
    const struct evdns_server_question *question = request->questions[0];
    const uint32_t addresses[] = {htonl(INADDR_LOOPBACK), htonl(INADDR_LOOPBACK + 1)};
    tally_add(&asked);
    const bool for_ipv4 = question->type == EVDNS_TYPE_A;
    const bool known = is_about(question, "two.test") || is_about(question, "half.test");
    if (is_about(question, "silent.test") || (is_about(question, "half.test") && !for_ipv4)) {
        evdns_server_request_drop(request);
    } else if (strstr(question->name, "broken")) {
        evdns_server_request_respond(request, DNS_ERR_SERVERFAILED);
    } else {
        evdns_server_request_set_flags(request, EVDNS_FLAGS_AA);
        for (size_t i = 0; known && for_ipv4 && i < LENGTH_OF(addresses); i++)
            evdns_server_request_add_a_reply(request, question->name, 1, &addresses[i], 1);
        evdns_server_request_respond(request, known ? DNS_ERR_NONE : DNS_ERR_NOTEXIST);
    }
}

static void on_done(struct dialer *unused, int socket, const warren_error *error) {
    dialed = socket;
    if (error)
        failure = *error;
    tally_add(&done);
}

static void serve_on_loop(void *unused) {
    name_server = evdns_add_server_port_with_base(loop.base, name_socket, 0, on_question, NULL);
}

/* Every name in the first search domain gets SERVFAIL. */
static void serve_names(const char *resolver_options) {
    ck_assert_int_eq(__nss_configure_lookup("hosts", "dns"), 0);
    setenv("LOCALDOMAIN", "broken.test test", true);
    setenv("RES_OPTIONS", resolver_options, true);
    name_socket = loopback_bind(SOCK_DGRAM | SOCK_NONBLOCK, &name_port);
    listener = deaf = dialed = -1;
    assert_ok(loop_start(&loop, &failure), &failure);
    loop_call(&loop, serve_on_loop, NULL);
}

static const char usual_options[] = "ndots:1 timeout:5 attempts:2";

static void dial_on_loop(void *host) {
    dialer_start(&dialer, host, port);
}

static void dial(const char *host) {
    serve_names(usual_options);
    deaf = loopback_bind(SOCK_STREAM, &port);
    struct sockaddr_in second = loopback_address(port);
    second.sin_addr.s_addr = htonl(INADDR_LOOPBACK + 1);
    listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(bind(listener, (struct sockaddr *)&second, sizeof second), 0);
    ck_assert_int_eq(listen(listener, 1), 0);

    dialer = (struct dialer){&loop, test_patience(), on_done};
    loop_call(&loop, dial_on_loop, (void *)host);
}

static void stop_on_loop(void *unused) {
    dialer_stop(&dialer);
    evdns_close_server_port(name_server);
}

static void stop(void) {
    loop_call(&loop, stop_on_loop, NULL);
    loop_stop(&loop);
    loop_destroy(&loop);
    const int descriptors[] = {name_socket, listener, deaf, dialed};
    for (size_t i = 0; i < LENGTH_OF(descriptors); i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
}

START_TEST(a_numeric_host_asks_nobody_and_gives_a_tuned_socket) {
    dial("127.0.0.2");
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

START_TEST(a_failing_name_server_is_named_and_not_flooded) {
    dial("broken");
    tally_await(&done, 1);
    assert_error(&failure, WARREN_UNREACHABLE, "the name lookup failed");
    stop();
    ck_assert_int_gt(tally_count(&asked), 0);
    ck_assert_int_le(tally_count(&asked), MOST_QUERIES);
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
    dial("two.test");
    tally_await(&done, 1);
    assert_ok(dialed >= 0, &failure);
    ck_assert_int_eq(resolver_timeout, 1);
    stop();
    close(dead);
}
END_TEST

static int count_threads(void) {
    DIR *threads = opendir("/proc/self/task");
    ck_assert_ptr_nonnull(threads);
    int count = 0;
    while (readdir(threads))
        count++;
    closedir(threads);
    return count;
}

/* The resolver would wait for minutes, which is longer than the test may take. */
START_TEST(a_hanging_resolver_delays_no_node_and_holds_one_thread) {
    serve_names("ndots:1 timeout:30 attempts:5");
    const int before = count_threads();
    const warren_node_options options = {.connect_timeout_ms = 10, .separate_publishing = true};
    for (int round = 0; round < 20; round++) {
        ck_assert(!warren_node_open("amqp://silent.test", &options, &failure));
        assert_error(&failure, WARREN_UNREACHABLE, "timed out after 10 ms while looking up");
    }
    tally_await(&asked, 2);
    assert_eventually(count_threads() == before + 1);
    ck_assert_int_eq(tally_count(&asked), 2);
    stop();
}
END_TEST

START_TEST(a_lookup_fails_at_once_when_descriptors_run_out) {
    serve_names(usual_options);
    const int first = dup(name_socket);
    close(first);
    struct rlimit usual;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &usual), 0);
    bool has_failed_lookup = false;
    for (rlim_t granted = 0; !strstr(failure.message, "no such host"); granted++) {
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)first + granted, usual.rlim_max});
        const warren_node *node = warren_node_open("amqp://unknown.test.", NULL, &failure);
        setrlimit(RLIMIT_NOFILE, &usual);
        ck_assert_msg(!node && (strstr(failure.message, "Too many open files") ||
                                (strstr(failure.message, "no such host") && tally_count(&asked))),
                      "with %d descriptors: %s", (int)granted, failure.message);
        has_failed_lookup |= strstr(failure.message, "the name lookup failed") != NULL;
    }
    ck_assert(has_failed_lookup);
    stop();
}
END_TEST

START_TEST(a_resolver_that_gets_no_socket_says_why) {
    serve_names(usual_options);
    /* The first lookup has the C library read the files that it keeps. */
    ck_assert(!warren_node_open("amqp://unknown.test.", NULL, &failure));
    has_no_socket = true;
    ck_assert(!warren_node_open("amqp://unknown.test.", NULL, &failure));
    assert_error(&failure, WARREN_UNREACHABLE, "the name lookup failed: Too many open files");
    stop();
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("dialer");
    TCase *tests = test_case(suite, "dialer");
    tcase_add_test(tests, a_numeric_host_asks_nobody_and_gives_a_tuned_socket);
    tcase_add_loop_test(tests, every_address_of_a_name_is_tried, 0, 3);
    tcase_add_test(tests, an_unknown_name_is_no_such_host);
    tcase_add_loop_test(tests, a_lookup_can_be_stopped_while_it_waits, 0, 2);
    tcase_add_test(tests, a_dead_name_server_is_passed_over);
    tcase_add_test(tests, a_failing_name_server_is_named_and_not_flooded);
    tcase_add_test(tests, a_hanging_resolver_delays_no_node_and_holds_one_thread);
    tcase_add_test(tests, a_lookup_fails_at_once_when_descriptors_run_out);
    tcase_add_test(tests, a_resolver_that_gets_no_socket_says_why);
    return suite;
}
