/* Deadlines between the monotonic clock and the wall clock. */
#include "core/clock.h"
#include "support/harness.h"

enum { ROUNDS = 100000, HOUR_MS = 3600000 };

START_TEST(a_deadline_is_never_brought_forward_by_more_than_the_rounding) {
    for (int round = 0; round < ROUNDS; round++) {
        const int64_t earliest_ms = clock_epoch_ms() + HOUR_MS;
        const instant deadline = clock_after_ms(HOUR_MS);
        const int64_t ms = clock_to_epoch_ms(deadline);
        const instant back = clock_from_epoch_ms(ms + 1);
        if (ms < earliest_ms || back < deadline || back > clock_add_ms(deadline, PATIENCE_MS))
            ck_abort_msg("%jd ns became %jd ms, and then %jd ns", (intmax_t)deadline, (intmax_t)ms,
                         (intmax_t)back);
    }
}

START_TEST(a_time_that_has_passed_is_recent_and_one_out_of_reach_is_never) {
    const int64_t passed[] = {INT64_MIN, -1, 0, 1, clock_epoch_ms() - HOUR_MS};
    for (size_t i = 0; i < sizeof passed / sizeof *passed; i++) {
        const instant at = clock_from_epoch_ms(passed[i]);
        ck_assert_int_gt(clock_add_ms(at, PATIENCE_MS), clock_now());
        ck_assert_int_le(at, clock_now());
    }
    ck_assert_int_eq(clock_from_epoch_ms(INT64_MAX), NEVER);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("clock");
    TCase *tests = test_case(suite, "converting");
    tcase_add_test(tests, a_deadline_is_never_brought_forward_by_more_than_the_rounding);
    tcase_add_test(tests, a_time_that_has_passed_is_recent_and_one_out_of_reach_is_never);
    return suite;
}
