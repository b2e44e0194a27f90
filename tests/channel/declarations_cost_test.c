/* The work of adding, restoring or removing one pattern must not grow with the number of patterns.
 * The files on that path, mem://'s too, are compiled again for this program, so that each basic
 * block reports to a counter. */
#include "core/text.h"
#include "support/faults.h"
#include "support/numbers.h"

#include <stdatomic.h>

enum { FEW = 200, MANY = 10 * FEW };

static atomic_long blocks_run;
static warren_error error;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the compiler
 * chooses the name. */
void __sanitizer_cov_trace_pc(void);
void __sanitizer_cov_trace_pc(void) {
    atomic_fetch_add_explicit(&blocks_run, 1, memory_order_relaxed);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* In blocks for each pattern. */
struct cost {
    long adding;
    long restoring;
    long removing;
};

static long take_blocks(int count) {
    return atomic_exchange(&blocks_run, 0) / count;
}

static void change_all(warren_subscriber *subscriber, warren_queue *queue, int count, bool adds) {
    for (int i = 0; i < count; i++) {
        char pattern[NAME_SIZE];
        text_format(pattern, sizeof pattern, "user.%d.*", i);
        assert_ok((adds ? warren_subscribe : warren_unsubscribe)(subscriber, pattern, &error),
                  &error);
        assert_ok((adds ? warren_queue_bind : warren_queue_unbind)(queue, NULL, pattern, &error),
                  &error);
    }
}

static struct cost cost_among(int count) {
    struct faults *faults = faults_open(ON_MEMORY);
    warren_node *node = eager_node(faults_url(faults), NULL);
    warren_subscriber *subscriber = numbers_puller(node, NULL, NULL);
    warren_queue *queue = warren_queue_open(node, WARREN_PLAIN_QUEUE, "many", NULL, &error);
    assert_ok(warren_queue_declare(queue, &error), &error);
    struct cost cost = {0};
    take_blocks(1);
    change_all(subscriber, queue, count, true);
    cost.adding = take_blocks(count);

    faults_cut(faults);
    assert_eventually(warren_node_get_stats(node).connections == 2);
    await_state(node, WARREN_NODE_CONNECTED);
    cost.restoring = take_blocks(count);
    numbers_publish(numbers_publisher(node, "user.199.x", NULL), NULL, 1, 1);
    numbers_expect(subscriber, 1, 1);

    change_all(subscriber, queue, count, false);
    cost.removing = take_blocks(count);
    warren_node_close(node);
    faults_close(faults);
    return cost;
}

START_TEST(a_pattern_costs_the_same_among_many_as_among_few) {
    const struct cost few = cost_among(FEW);
    const struct cost many = cost_among(MANY);
    ck_assert_int_gt(many.restoring, 0);
    ck_assert_int_lt(many.adding, few.adding * 3 / 2);
    ck_assert_int_lt(many.restoring, few.restoring * 3 / 2);
    ck_assert_int_lt(many.removing, few.removing * 3 / 2);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("declarations_cost");
    tcase_add_test(test_case(suite, "declarations_cost"),
                   a_pattern_costs_the_same_among_many_as_among_few);
    return suite;
}
