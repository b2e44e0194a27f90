/* What the tests of tasks share. Whatever goes wrong fails the test. */
#ifndef TASKS_TASKS_H
#define TASKS_TASKS_H

#include "support/rig.h"

enum { FOREVER_MS = 10 * PATIENCE_MS };

/* TSan counts each task as a thread, which costs it a megabyte, and gcc's allows 8,128 of them. */
#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
enum { CROWD = 300, CAN_REACH_THE_LIMIT = false };
#else
enum { CROWD = 10000, CAN_REACH_THE_LIMIT = true };
#endif

static inline warren_future *start_task_with(warren_process *process,
                                             warren_task_function *function, void *state,
                                             const warren_task_options *options) {
    warren_error error = {0};
    warren_future *future =
        warren_task_start(process, warren_task_new(function, state, options, &error), &error);
    assert_ok(future, &error);
    return future;
}

static inline warren_future *start_task(warren_process *process, warren_task_function *function,
                                        void *state) {
    return start_task_with(process, function, state, NULL);
}

/* Takes the future, which must succeed, with that text unless it is NULL. */
static inline void expect_result(warren_future *future, const char *text) {
    warren_error error = {0};
    assert_ok(warren_future_wait(future, PATIENCE_MS, &error), &error);
    if (text)
        ck_assert_str_eq(warren_message_data(warren_future_result(future)), text);
    warren_future_release(future);
}

/* Takes the future. */
static inline void expect_failure(warren_future *future, warren_error_kind kind,
                                  const char *words) {
    warren_error error = {0};
    ck_assert(!warren_future_wait(future, PATIENCE_MS, &error));
    assert_error(&error, kind, words);
    warren_future_release(future);
}

static inline warren_future *start_call(warren_rpc_client *client, const char *operation,
                                        const char *text) {
    warren_error error = {0};
    warren_future *future =
        warren_call_future(client, operation, warren_message_from_text(text), NULL, &error);
    assert_ok(future, &error);
    return future;
}

#endif
