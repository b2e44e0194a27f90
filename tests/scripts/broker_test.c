/* scripts/broker, driven through its C wrapper. */
#include "support/broker.h"
#include "support/harness.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Binding tells without sending anything to whoever is there. */
static bool is_taken(int port) {
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons((uint16_t)port),
                                        .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    const int probe = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert_int_ge(probe, 0);
    setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    const bool taken = bind(probe, (const struct sockaddr *)&address, sizeof address) != 0;
    close(probe);
    return taken;
}

START_TEST(a_killed_broker_starts_again_with_its_ports_and_data) {
    const char *const config[] = {"listeners.tcp.2 = 127.0.0.1:@PORT@", NULL};
    struct broker *broker = broker_open(&(struct broker_options){.config = config});
    const int port = broker_port(broker, 1);
    ck_assert(is_taken(port) && is_taken(broker_spare_port(broker, 1)));
    broker_ctl(broker, 1, "add_vhost", "kept", NULL);
    broker_restart(broker, WHOLE_BROKER);

    broker_kill(broker, 1);
    ck_assert(!is_taken(port));
    broker_start(broker, 1);
    ck_assert(is_taken(port));
    ck_assert_ptr_nonnull(strstr(broker_ctl(broker, 1, "list_vhosts", NULL), "kept"));

    broker_close(broker);
    ck_assert(!is_taken(port));
}
END_TEST

START_TEST(a_broker_does_not_outlive_a_crashed_test) {
    int ports[2];
    int port = 0;
    ck_assert_int_eq(pipe(ports), 0);
    /* Not check_fork(), whose parent may put the child back into this test's process group. */
    const pid_t test = fork();
    ck_assert_int_ge(test, 0);
    if (test == 0) {
        ck_assert_int_eq(setpgid(0, 0), 0);
        port = broker_port(broker_open(NULL), 1);
        ck_assert(is_taken(port) && write(ports[1], &port, sizeof port) > 0);
        killpg(getpid(), SIGKILL);
    }
    close(ports[1]);
    ck_assert_int_eq(read(ports[0], &port, sizeof port), sizeof port);
    ck_assert_int_eq(waitpid(test, NULL, 0), test);
    const int mapper_port = port - 1;
    assert_eventually(!is_taken(port) && !is_taken(mapper_port));
}
END_TEST

START_TEST(three_nodes_form_a_cluster_that_outlives_one) {
    struct broker *broker = broker_open(&(struct broker_options){.nodes = 3});
    const char *count_peers = "length(nodes()).";
    ck_assert_str_eq(broker_ctl(broker, 3, "eval", count_peers, NULL), "2\n");
    broker_ctl(broker, 1, "add_vhost", "shared", NULL);
    broker_kill(broker, 1);
    ck_assert(!is_taken(broker_port(broker, 1)) && is_taken(broker_port(broker, 2)));
    ck_assert_ptr_nonnull(strstr(broker_ctl(broker, 2, "list_vhosts", NULL), "shared"));
    broker_close(broker);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("broker");
    TCase *tests = test_case(suite, "broker");
    tcase_add_test(tests, a_broker_does_not_outlive_a_crashed_test);
    if (getenv("WARREN_TEST_LONG")) {
        tcase_add_test(tests, a_killed_broker_starts_again_with_its_ports_and_data);
        tcase_add_test(tests, three_nodes_form_a_cluster_that_outlives_one);
    }
    return suite;
}
