/* The findings of warren_diagnose that depend on this machine, and so cannot be set up at a broker.
 * doctor_test.py has the rest. */
#include "core/container.h"
#include "endpoints/doctor/diagnosis.h"
#include "support/rig.h"

#include <sys/syscall.h>
#include <unistd.h>

static time_t skew_seconds;

/* Takes the place of the C library's in this program. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *time) {
    const long result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME)
        time->tv_sec += skew_seconds;
    return (int)result;
}

struct kept_finding {
    const char *check;
    warren_finding_level level;
    char text[FINDING_SIZE];
};

static void keep(const warren_finding *finding, void *state) {
    struct kept_finding *kept = state;
    if (strcmp(finding->check, kept->check) != 0)
        return;
    kept->level = finding->level;
    text_format(kept->text, sizeof kept->text, "%s", finding->text);
}

static const struct {
    time_t seconds;
    const char *words;
} skews[] = {{95, " s ahead of the broker"}, {-95, " s behind the broker"}};

START_TEST(a_clock_that_differs_from_the_broker_s_is_a_warning) {
    skew_seconds = skews[_i].seconds;
    struct kept_finding clock = {"clock"};
    warren_error error = {0};
    const warren_diagnose_options options = {
        .node = &(warren_node_options){.space = test_space(), .max_body_size = 1000},
        .wait_ms = 1,
        .state = &clock,
    };
    assert_ok(warren_diagnose(test_url(ON_RABBITMQ), keep, &options, &error), &error);
    ck_assert_int_eq(clock.level, WARREN_FINDING_WARNING);
    ck_assert_msg(strstr(clock.text, "at least 9") && strstr(clock.text, skews[_i].words), "%s",
                  clock.text);
}
END_TEST

static const struct {
    const char *host;
    enum scheme scheme;
    warren_finding_level level;
    bool skips_verification;
} links[] = {
    {"broker.example", SCHEME_AMQP, WARREN_FINDING_WARNING},
    {"127.broker.example", SCHEME_AMQP, WARREN_FINDING_WARNING},
    {"192.0.2.1", SCHEME_AMQP, WARREN_FINDING_WARNING},
    {"broker.example", SCHEME_AMQPS, WARREN_FINDING_OK},
    {"broker.example", SCHEME_AMQPS, WARREN_FINDING_WARNING, true},
    {"LocalHost", SCHEME_AMQP, WARREN_FINDING_OK},
    {"127.8.0.1", SCHEME_AMQP, WARREN_FINDING_OK},
    {"::1", SCHEME_AMQP, WARREN_FINDING_OK},
};

/* Nothing connects here. */
START_TEST(a_connection_that_others_could_read_is_a_warning) {
    struct kept_finding tls = {"tls", WARREN_FINDING_UNKNOWN};
    struct address address = {.scheme = links[_i].scheme,
                              .skips_verification = links[_i].skips_verification};
    text_format(address.host, sizeof address.host, "%s", links[_i].host);
    check_tls(&(struct diagnosis){keep, &tls, .connection.address = &address, .check = "tls"});
    ck_assert_int_eq(tls.level, links[_i].level);
}
END_TEST

static const struct {
    const char *product;
    const char *version;
    warren_finding_level level;
} brokers[] = {
    {"RabbitMQ", "3.10.0", WARREN_FINDING_OK},
    {"RabbitMQ", "4.3.0+beta.1", WARREN_FINDING_OK},
    {"RabbitMQ", "10.0", WARREN_FINDING_OK},
    {"RabbitMQ", "3.9.29", WARREN_FINDING_PROBLEM},
    {"RabbitMQ", "2.80", WARREN_FINDING_PROBLEM},
    {"RabbitMQ", "3", WARREN_FINDING_WARNING},
    {"RabbitMQ", "99999999999.1", WARREN_FINDING_WARNING},
    {"RabbitMQ", NULL, WARREN_FINDING_WARNING},
    {"Another\n", "2.1.0", WARREN_FINDING_WARNING},
    {NULL, NULL, WARREN_FINDING_WARNING},
};

START_TEST(only_a_rabbitmq_that_is_known_to_be_old_is_a_problem) {
    struct kept_finding version = {"version", WARREN_FINDING_UNKNOWN};
    check_version(&(struct diagnosis){
        keep, &version, .check = "version",
        .connection = {&(struct address){.scheme = SCHEME_AMQP},
                       broker_version_parse(brokers[_i].product, brokers[_i].version)}});
    ck_assert_int_eq(version.level, brokers[_i].level);
    ck_assert_ptr_null(strchr(version.text, '\n'));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("diagnose");
    TCase *tests = test_case(suite, "diagnose");
    tcase_add_loop_test(tests, a_clock_that_differs_from_the_broker_s_is_a_warning, 0,
                        LENGTH_OF(skews));
    tcase_add_loop_test(tests, a_connection_that_others_could_read_is_a_warning, 0,
                        LENGTH_OF(links));
    tcase_add_loop_test(tests, only_a_rabbitmq_that_is_known_to_be_old_is_a_problem, 0,
                        LENGTH_OF(brokers));
    return suite;
}
