/* Which refusals make a declaration go out again. */
#include "channel/declaration_attempt.h"
#include "core/error.h"
#include "support/harness.h"

static int count_repeats(struct command command, const char *refusal) {
    enum { TOO_MANY = 100 };
    struct declaration_attempt attempt = {0};
    warren_error error;
    error_set(&error, WARREN_NOT_FOUND, "%s", refusal);
    int repeats = 0;
    while (repeats < TOO_MANY && declaration_attempt_retry(&attempt, NULL, &command, &error))
        repeats++;
    return repeats;
}

/* The words are those of RabbitMQ 3.10, to one of several clients that created a queue at once. */
START_TEST(a_queue_whose_node_seems_down_is_declared_a_few_more_times) {
    static const char node_down[] = "NOT_FOUND - home node 'rabbit@localhost' of durable queue "
                                    "'jobs' in vhost '/' is down or inaccessible";
    const struct command declaration = {.kind = COMMAND_DECLARE_QUEUE};
    ck_assert_int_eq(count_repeats(declaration, node_down), 3);
    ck_assert_int_eq(count_repeats(declaration, "NOT_FOUND - no queue 'jobs' in vhost '/'"), 0);
    ck_assert_int_eq(count_repeats((struct command){.kind = COMMAND_DELETE_QUEUE}, node_down), 0);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("declaration attempt");
    tcase_add_test(test_case(suite, "repeats"),
                   a_queue_whose_node_seems_down_is_declared_a_few_more_times);
    return suite;
}
