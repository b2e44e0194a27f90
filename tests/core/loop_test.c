/* How the I/O thread is scheduled. */
#include "core/container.h"
#include "core/loop.h"
#include "support/rig.h"

#include <sched.h>

enum { BATCH = 100 };

static struct loop loop;
static struct work batch[BATCH];
static struct tally done;

static void count(struct work *work) {
    tally_add(&done);
}

/* On the loop, so that all of it falls into one turn. */
static void post_batch(void *unused) {
    for (size_t i = 0; i < LENGTH_OF(batch); i++) {
        batch[i].run = count;
        loop_post(&loop, &batch[i]);
    }
}

static void read_policy(void *policy) {
    *(int *)policy = sched_getscheduler(0);
}

static int policy_now(void) {
    int policy = -1;
    loop_call(&loop, read_policy, &policy);
    return policy;
}

static void start_with_a_batch(int policy) {
    ck_assert_int_eq(sched_setscheduler(0, policy, &(struct sched_param){0}), 0);
    ck_assert(loop_start(&loop, NULL));
    ck_assert_int_eq(policy_now(), policy);
    loop_call(&loop, post_batch, NULL);
    tally_await(&done, BATCH);
}

static void stop(void) {
    loop_stop(&loop);
    loop_destroy(&loop);
}

START_TEST(it_wakes_gently_only_while_work_comes_in_batches) {
    start_with_a_batch(SCHED_OTHER);
    ck_assert_int_eq(policy_now(), SCHED_BATCH);
    assert_eventually(policy_now() == SCHED_OTHER);
}

START_TEST(a_policy_that_the_program_chose_stays) {
    start_with_a_batch(SCHED_BATCH);
    for (int turn = 0; turn < BATCH; turn++)
        ck_assert_int_eq(policy_now(), SCHED_BATCH);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("loop");
    TCase *tests = test_case(suite, "scheduling");
    tcase_add_checked_fixture(tests, NULL, stop);
    tcase_add_test(tests, it_wakes_gently_only_while_work_comes_in_batches);
    tcase_add_test(tests, a_policy_that_the_program_chose_stays);
    return suite;
}
