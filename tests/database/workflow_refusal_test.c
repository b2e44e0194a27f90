/* Wrong definitions, wrong calls and damaged rows of workflows. */
#include "core/container.h"
#include "database/workflow_workers.h"

#include <string.h>

static warren_error error;

START_TEST(a_wrong_definition_is_refused) {
    static char long_name[WARREN_NAME_MAX + 2];
    memset(long_name, 'a', sizeof long_name - 1);
    const struct {
        const char *name;
        warren_step steps[3];
        warren_workflow_options options;
        warren_error_kind kind;
        const char *words;
    } cases[] = {
        {NULL, {{"a"}}, {0}, WARREN_INVALID, "name is NULL or empty"},
        {long_name, {{"a"}}, {0}, WARREN_TOO_LARGE, "the limit is 100"},
        {"a\n", {{"a"}}, {0}, WARREN_INVALID, "line break"},
        {"w", {{0}}, {0}, WARREN_INVALID, "\"w\" has 0"},
        {"w", {{"a"}, {.waits = true}}, {0}, WARREN_INVALID, "step 2 of \"w\" has no name"},
        {"w", {{""}}, {0}, WARREN_INVALID, "name is empty"},
        {"w", {{long_name}}, {0}, WARREN_TOO_LARGE, "step's name has 256 bytes"},
        {"w", {{"a"}, {"a"}}, {0}, WARREN_INVALID, "two steps are named \"a\""},
        {"w", {{"a", .reserved = {1}}}, {0}, WARREN_INVALID, "does not know"},
        {"w", {{"a"}}, {.retry.dead_letters = "d"}, WARREN_INVALID, "dead_letters"},
        {"w", {{"a"}}, {.retry = {.delay_ms = 2, .max_delay_ms = 1}}, WARREN_INVALID, "less than"},
        {"w", {{"a"}}, {.retry.crashes = 17}, WARREN_INVALID, "crashes is 17"},
    };
    open_database(_i);
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        ck_assert_ptr_null(warren_workflow_open(database, cases[i].name, cases[i].steps,
                                                &cases[i].options, &error));
        ck_assert_msg(test_error_is(&error, cases[i].kind, cases[i].words), "%s", error.message);
    }
    ck_assert_ptr_null(warren_workflow_open(NULL, "w", cases->steps, NULL, &error));
    assert_error(&error, WARREN_INVALID, "crashes is 17");
    close_all();
}
END_TEST

START_TEST(a_wrong_call_or_a_damaged_row_is_reported) {
    open_database(_i);
    ck_assert(!warren_workflow_start(database, "order", "", json_object(), &error));
    assert_error(&error, WARREN_INVALID, "id is NULL or empty");
    ck_assert(!warren_workflow_start(database, "order", "\xff", json_object(), &error));
    assert_error(&error, WARREN_INVALID, "id is not UTF-8");
    ck_assert(!warren_workflow_start(database, "order", "1", json_array(), &error));
    assert_error(&error, WARREN_INVALID, "must be a JSON object");
    ck_assert(!warren_workflow_start(NULL, "order", "1", json_object(), &error));
    assert_error(&error, WARREN_INVALID, "must be a JSON object");
    ck_assert(!warren_workflow_start(database, "order", "1", NULL, &error));
    assert_error(&error, WARREN_INVALID, "NULL");
    ck_assert(!warren_workflow_signal(database, "order", "1", "a", NULL, &error));
    assert_error(&error, WARREN_INVALID, "result or failure is NULL");
    ck_assert(!warren_workflow_resume(database, "order", "1", &error));
    assert_error(&error, WARREN_NOT_FOUND, "no instance");
    start("1");
    store_run(store, "UPDATE warren_workflows SET finished = '[1]'");
    ck_assert_ptr_null(warren_workflow_get_status(database, "order", "1", &error));
    assert_error(&error, WARREN_CONFLICT, "not in Warren's format");
    close_all();
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("workflow refusal");
    TCase *tests = test_case(suite, "workflow refusal");
    tcase_add_test(tests, a_wrong_definition_is_refused);
    add_on_both_databases(tests, a_wrong_call_or_a_damaged_row_is_reported);
    return suite;
}
