/* Tasks on a standalone process: where they run, what they keep, and their stacks. */
#include "core/limits.h"
#include "dispatch/task.h"
#include "tasks/tasks.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>

static warren_error error;
static warren_process *process;
static warren_future *signal_to_go;
static struct tally waiting;

static void set_up(void) {
    process = rig_process(NULL, "host");
    signal_to_go = warren_future_new(NULL);
}

static void tear_down(void) {
    warren_process_close(process);
    warren_future_release(signal_to_go);
}

static warren_message *say(void *text, warren_error *failure) {
    warren_error_set(failure, 409, NULL, "nothing to say");
    return text ? warren_message_from_text(text) : NULL;
}

static warren_message *await_signal(void *state, warren_error *failure) {
    tally_add(&waiting);
    warren_future_wait(signal_to_go, FOREVER_MS, failure);
    return NULL;
}

START_TEST(a_tasks_result_or_failure_is_its_future) {
    expect_result(start_task(process, say, (void *)"hello"), "hello");
    expect_failure(start_task(process, say, NULL), WARREN_FAILED, "nothing to say");
}

START_TEST(bad_tasks_are_refused_and_unstarted_ones_discarded) {
    ck_assert_ptr_null(
        warren_task_start(process, warren_task_new(NULL, NULL, NULL, &error), &error));
    assert_error(&error, WARREN_INVALID, "callback");
    ck_assert_ptr_null(
        warren_task_new(say, NULL, &(warren_task_options){.stack_size = 64}, &error));
    assert_error(&error, WARREN_INVALID, "stack_size is 64 bytes");
    ck_assert_ptr_null(warren_task_start(NULL, warren_task_new(say, NULL, NULL, NULL), NULL));
    warren_task_discard(warren_task_new(say, NULL, NULL, NULL));
    warren_task_discard(NULL);
}

static warren_message *stay_on(void *home, warren_error *failure) {
    const pthread_t thread = pthread_self();
    ck_assert(warren_process_is_current(home));
    await_signal(NULL, failure);
    ck_assert(warren_process_is_current(home));
    ck_assert(pthread_equal(thread, pthread_self()));
    return warren_message_ref(warren_future_result(signal_to_go));
}

static warren_message *make_for(void *state, warren_error *failure) {
    void **slot = state;
    *slot = warren_task_new(stay_on, *slot, NULL, failure);
    return NULL;
}

static void complete_signal(int index, void *state) {
    warren_future_resolve(signal_to_go, warren_message_from_text("foreign"));
}

START_TEST(a_task_resumes_where_it_was_started_whoever_made_it_or_wakes_it) {
    warren_process *other = rig_process(NULL, "other");
    void *slot = other;
    expect_result(start_task(process, make_for, &slot), NULL);
    warren_future *moved = warren_task_start(other, slot, &error);
    warren_future *local = start_task(process, stay_on, process);
    tally_await(&waiting, 2);
    rig_catch_up(process);
    rig_catch_up(other);
    run_on_threads(1, complete_signal, NULL);
    expect_result(moved, "foreign");
    expect_result(local, "foreign");
    warren_process_close(other);
}

START_TEST(ten_thousand_tasks_await_at_once) {
    static warren_future *tasks[CROWD];
    for (int i = 0; i < CROWD; i++)
        tasks[i] = start_task(process, stay_on, process);
    tally_await(&waiting, CROWD);
    rig_catch_up(process);
    ck_assert_int_eq(warren_future_wait_first(tasks, CROWD, 0, &error), -1);
    run_on_threads(1, complete_signal, NULL);
    assert_ok(warren_future_wait_all(tasks, CROWD, PATIENCE_MS, &error), &error);
    for (int i = 0; i < CROWD; i++)
        expect_result(tasks[i], "foreign");
}

START_TEST(one_task_past_the_limit_is_refused) {
    warren_process *idle = rig_idle_process(NULL, "idle");
    for (int i = 0; i < LIMIT_TASKS; i++)
        warren_future_release(start_task(idle, say, NULL));
    ck_assert_ptr_null(warren_task_start(process, warren_task_new(say, NULL, NULL, NULL), &error));
    assert_error(&error, WARREN_FULL, "25000 tasks");
    warren_process_close(idle);
    expect_result(start_task(process, say, (void *)"room"), "room");
}

/* As after a wait whose future and deadline came together. */
static warren_message *yield_with_a_wake_left_over(void *others, warren_error *failure) {
    warren_future *done = warren_future_new(failure);
    warren_future_resolve(done, NULL);
    future_watch(done, &task_current()->watcher);
    warren_future_release(done);
    ck_assert(warren_process_post(process, add_to_tally, others, failure));
    ck_assert(warren_sleep(0, failure));
    ck_assert_int_eq(tally_count(others), 1);
    return NULL;
}

START_TEST(a_sleep_of_0_goes_behind_all_work_that_was_posted) {
    struct tally others = {0};
    expect_result(start_task(process, yield_with_a_wake_left_over, &others), NULL);
}

static char turns[16];

static warren_message *take_turns(void *actor, warren_error *failure) {
    for (int i = 0; i < 3; i++) {
        ck_assert_str_eq(warren_conversation_actor(warren_conversation_current()), actor);
        turns[strlen(turns)] = *(const char *)actor;
        ck_assert(warren_sleep(0, failure));
    }
    return NULL;
}

static warren_message *start_two(void *state, warren_error *failure) {
    const char *actors[] = {"ada", "bob"};
    warren_future *tasks[2];
    for (int i = 0; i < 2; i++) {
        warren_task_options options = {
            .conversation =
                warren_conversation_new(&(warren_conversation_options){.actor = actors[i]}, NULL)};
        tasks[i] = start_task_with(process, take_turns, (void *)actors[i], &options);
        warren_conversation_release(options.conversation);
    }
    expect_result(tasks[0], NULL);
    expect_result(tasks[1], NULL);
    ck_assert_ptr_null(warren_conversation_current());
    return NULL;
}

START_TEST(tasks_interleave_and_each_keeps_its_conversation) {
    expect_result(start_task(process, start_two, NULL), NULL);
    ck_assert_uint_eq(strlen(turns), 6);
    ck_assert_str_ne(turns, "aaabbb");
}

static warren_message *time_out(void *state, warren_error *failure) {
    const instant earliest = clock_after_ms(20);
    ck_assert(warren_sleep(10, failure));
    warren_future_wait(signal_to_go, 10, failure);
    ck_assert_int_ge(clock_now(), earliest);
    return NULL;
}

START_TEST(a_wait_in_a_task_keeps_its_deadline) {
    expect_failure(start_task(process, time_out, NULL), WARREN_TIMEOUT, "after 10 ms");
    ck_assert(TAILQ_EMPTY(&signal_to_go->watchers));
}

static warren_message *clean_up(void *cleaned, warren_error *failure) {
    await_signal(NULL, failure);
    assert_error(failure, WARREN_CANCELLED, "task was cancelled");
    ck_assert(warren_task_is_cancelled());
    warren_error later[3] = {0};
    ck_assert(!warren_sleep(FOREVER_MS, &later[0]));
    ck_assert(!warren_future_wait_all(&signal_to_go, 1, FOREVER_MS, &later[1]));
    ck_assert_int_eq(warren_future_wait_first(&signal_to_go, 1, FOREVER_MS, &later[2]), -1);
    for (int i = 0; i < 3; i++)
        assert_error(&later[i], WARREN_CANCELLED, "task was cancelled");
    tally_add(cleaned);
    return warren_message_from_text("too late");
}

START_TEST(a_cancelled_task_runs_to_its_end_even_if_it_had_not_begun) {
    struct tally cleaned = {0};
    warren_process *idle = rig_idle_process(NULL, "idle");
    warren_future *tasks[] = {start_task(process, clean_up, &cleaned),
                              start_task(idle, clean_up, &cleaned)};
    tally_await(&waiting, 1);
    for (int i = 0; i < 2; i++) {
        ck_assert(warren_future_cancel(tasks[i]));
        expect_failure(tasks[i], WARREN_CANCELLED, "cancelled");
    }
    warren_process_close(idle);
    tally_await(&cleaned, 2);
    ck_assert(!warren_future_is_done(signal_to_go));
    ck_assert(!warren_task_is_cancelled());
}

static warren_message *note_stack(void *where, warren_error *failure) {
    *(const void **)where = task_current()->fiber;
    return NULL;
}

START_TEST(a_stack_is_used_again) {
    const void *stacks[2];
    for (int i = 0; i < 2; i++) {
        expect_result(start_task(process, note_stack, &stacks[i]), NULL);
        rig_catch_up(process);
    }
    ck_assert_ptr_eq(stacks[0], stacks[1]);
}

static warren_message *use_a_megabyte(void *state, warren_error *failure) {
    volatile char megabyte[1 << 20];
    for (size_t i = sizeof megabyte; i > 0; i -= 1024)
        megabyte[i - 1] = 1;
    warren_sleep(0, failure);
    return warren_message_from_text(megabyte[1023] ? "kept" : "lost");
}

START_TEST(a_task_gets_the_stack_that_it_asks_for) {
    expect_result(start_task(process, say, (void *)"leaves a small spare"), NULL);
    const warren_task_options options = {.stack_size = (2 << 20) + 1};
    expect_result(start_task_with(process, use_a_megabyte, NULL, &options), "kept");
}

static warren_message *write_below_the_stack(void *state, warren_error *failure) {
    ((volatile char *)task_current()->fiber->inside.stack)[-1] = 1;
    return NULL;
}

START_TEST(running_off_the_stack_is_a_fault_at_once) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(SIGSEGV, SIG_DFL);
    expect_result(start_task(process, write_below_the_stack, NULL), NULL);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("task");
    TCase *tests = test_case(suite, "task");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_tasks_result_or_failure_is_its_future);
    tcase_add_test(tests, bad_tasks_are_refused_and_unstarted_ones_discarded);
    tcase_add_test(tests, a_task_resumes_where_it_was_started_whoever_made_it_or_wakes_it);
    tcase_add_test(tests, ten_thousand_tasks_await_at_once);
    if (CAN_REACH_THE_LIMIT)
        tcase_add_test(tests, one_task_past_the_limit_is_refused);
    tcase_add_test(tests, a_sleep_of_0_goes_behind_all_work_that_was_posted);
    tcase_add_test(tests, tasks_interleave_and_each_keeps_its_conversation);
    tcase_add_test(tests, a_wait_in_a_task_keeps_its_deadline);
    tcase_add_test(tests, a_cancelled_task_runs_to_its_end_even_if_it_had_not_begun);
    tcase_add_test(tests, a_stack_is_used_again);
    tcase_add_test(tests, a_task_gets_the_stack_that_it_asks_for);
    tcase_add_test_raise_signal(tests, running_off_the_stack_is_a_fault_at_once, SIGSEGV);
    return suite;
}
