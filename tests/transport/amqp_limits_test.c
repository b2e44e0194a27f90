/* The AMQP transport against a RabbitMQ of its own, whose operator has set limits. */
#include "support/broker.h"
#include "support/wire_client.h"

#include <string.h>

enum { CHANNELS = 3, FRAME_SIZE = 8192, LOGIN_SIZE = 4096 };

static struct broker *broker;

static void start_broker(void) {
    broker = broker_open(
        &(struct broker_options){.config = (const char *[]){"channel_max = 3", "frame_max = 8192",
                                                            "initial_frame_max = 4096", NULL}});
}

static void remove_broker(void) {
    broker_close(broker);
}

static struct wire_client *dial(const char *password, const char *vhost) {
    return wire_client_open("amqp://guest:%s@127.0.0.1:%d/%s", password,
                            broker_port(broker, WHOLE_BROKER), vhost);
}

START_TEST(small_offers_are_taken) {
    struct wire_client *client = dial("guest", "");
    wire_client_consume(client);
    ck_assert_uint_eq(client->transport->channel_max, CHANNELS);
    wire_client_echo(client, wire_noise((size_t)3 * FRAME_SIZE));
    wire_client_destroy(client);
}
END_TEST

START_TEST(a_full_vhost_is_worth_another_try) {
    broker_ctl(broker, WHOLE_BROKER, "add_vhost", "full", NULL);
    broker_ctl(broker, WHOLE_BROKER, "set_permissions", "-p", "full", "guest", ".*", ".*", ".*",
               NULL);
    broker_ctl(broker, WHOLE_BROKER, "set_vhost_limits", "-p", "full", "{\"max-connections\":0}",
               NULL);
    struct wire_client *client = dial("guest", "full");
    assert_ends_with(client, WARREN_UNREACHABLE, "connection limit (0) is reached");
    ck_assert(client->cause.retryable);
    wire_client_destroy(client);
}
END_TEST

START_TEST(a_login_that_is_too_long_names_the_setting) {
    static char password[LOGIN_SIZE];
    memset(password, 'x', LOGIN_SIZE - 100);
    struct wire_client *client = dial(password, "");
    assert_ends_with(client, WARREN_UNREACHABLE, "initial_frame_max");
    wire_client_destroy(client);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("amqp on a broker with limits");
    TCase *tests = test_case(suite, "limits");
    tcase_add_unchecked_fixture(tests, start_broker, remove_broker);
    tcase_add_test(tests, small_offers_are_taken);
    tcase_add_test(tests, a_full_vhost_is_worth_another_try);
    tcase_add_test(tests, a_login_that_is_too_long_names_the_setting);
    return suite;
}
