/* How the I/O thread is scheduled, and how it takes over from a thread that has borrowed its loop.
 */
#include "core/container.h"
#include "core/loop_borrow.h"
#include "support/rig.h"

#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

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

static struct socket_watch watch;
static struct post_queue waiting;
static struct work wakeup;

/* The first byte gives the polling thread work of its own, so it leaves the rest unread. */
static void read_one_byte(struct socket_watch *ready, uint32_t events) {
    if (recv(ready->descriptor, &(char){0}, 1, MSG_DONTWAIT) == 1 && tally_add(&done) == 1)
        post_queue_post(&waiting, &wakeup);
}

static void start_watching(void *unused) {
    ck_assert(socket_set_watch(&loop.sockets, &watch, EPOLLIN));
}

static void stop_watching(void *unused) {
    socket_set_remove(&loop.sockets, &watch);
}

static void wait_or_send(int index, void *peer) {
    if (index == 0) {
        loop_wait(&loop, &waiting, clock_after_ms(PATIENCE_MS));
        return;
    }
    assert_eventually(loop.has_poller);
    usleep(GLANCE_MS * 1000); /* For it to fall asleep. */
    ck_assert_int_eq(write(*(const int *)peer, "12345", 5), 5);
}

START_TEST(it_reads_all_that_a_polling_thread_has_left) {
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    ck_assert(loop_start(&loop, NULL));
    post_queue_init(&waiting);
    watch = (struct socket_watch){ends[0], read_one_byte};
    loop_call(&loop, start_watching, NULL);
    run_on_threads(2, wait_or_send, &ends[1]);
    tally_await(&done, 5);
    loop_call(&loop, stop_watching, NULL);
}

START_TEST(it_runs_what_a_stuck_callback_has_submitted) {
    ck_assert(loop_start(&loop, NULL));
    usleep(GLANCE_MS * 1000); /* For it to fall asleep. */
    struct submit_batch submitted = {0};
    submit_batch_enter(&submitted, &loop);
    for (int i = 0; i < 3; i++) {
        batch[i].run = count;
        ck_assert(loop_submit(&loop, &batch[i]));
        tally_await(&done, i + 1);
    }
    submit_batch_leave(&submitted);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("loop");
    TCase *tests = test_case(suite, "scheduling");
    tcase_add_checked_fixture(tests, NULL, stop);
    tcase_add_test(tests, it_wakes_gently_only_while_work_comes_in_batches);
    tcase_add_test(tests, a_policy_that_the_program_chose_stays);
    tcase_add_test(tests, it_reads_all_that_a_polling_thread_has_left);
    tcase_add_test(tests, it_runs_what_a_stuck_callback_has_submitted);
    return suite;
}
