/* What every test program shares. Each defines test_suite(); each test runs in its own process. */
#ifndef SUPPORT_HARNESS_H
#define SUPPORT_HARNESS_H

#include <check.h>
#include <warren/error.h>

/* How long a test waits for something that must happen. Only a failing test waits it out. */
enum { PATIENCE_MS = 30000 };

enum test_transport { ON_MEMORY, ON_RABBITMQ, TRANSPORT_COUNT };

/* Adds a test that runs once on each transport, which it finds in `_i`. */
#define add_on_both_transports(tests, test) tcase_add_loop_test(tests, test, 0, TRANSPORT_COUNT)

Suite *test_suite(void);

/* A new case of `suite`, with a time limit that suits a loaded machine. */
TCase *test_case(Suite *suite, const char *name);

/* mem://test, or the tests' own RabbitMQ from WARREN_TEST_URL. Fails the test if that is not set.
 */
const char *test_url(int transport);

/* The same as an administrator, for set-up and inspection that Warren's own user may be refused. */
const char *test_admin_url(int transport);

/* Under scripts/test --production, RabbitMQ's default queue type is quorum, and the user of
 * test_url may use only names in a test_space(). */
bool test_is_production(void);

/* Whether a durable queue that states no type is a quorum queue there. */
bool test_defaults_to_quorum(int transport);

/* For test_suite(): returns `condition`. If it is false, the summary of scripts/test counts `name`
 * as skipped and shows `reason`, such as "needs RabbitMQ 4.0". */
bool test_runs_if(bool condition, const char *name, const char *reason);

/* A space that no other test uses, the same throughout this test. */
const char *test_space(void);

/* A seeded generator for property tests: a number below `bound`. */
uint32_t test_random(uint64_t *seed, uint32_t bound);

/* Waits for something that has no event to wait on, by asking again every few milliseconds. */
#define assert_eventually(condition)                                                               \
    for (int64_t give_up_ = test_patience(); !(condition);)                                        \
    ck_assert_msg(test_pause_before(give_up_), "never came true: %s", #condition)
int64_t test_patience(void);
bool test_pause_before(int64_t give_up);

#define assert_ok(result, error) ck_assert_msg(result, "%s: %s", #result, (error)->message)

/* `error` is of that kind, and its message holds `words`. */
#define assert_error(error, expected_kind, words)                                                  \
    ck_assert_msg(test_error_is(error, expected_kind, words),                                      \
                  "expected %s with \"%s\"; got kind %d: %s", #expected_kind, words,               \
                  (error)->kind, (error)->message)
bool test_error_is(const warren_error *error, warren_error_kind kind, const char *words);

#endif
