/* The pauses between attempts. */
#include "channel/backoff.h"
#include "support/harness.h"

enum { DRAWS = 200 };

START_TEST(a_pause_doubles_up_to_its_limit_and_is_spread_over_its_upper_half) {
    static const int64_t full_ms[] = {100000, 200000, 400000, 500000, 500000};
    const int64_t full = full_ms[_i];
    int early = 0;
    for (int draw = 0; draw < DRAWS; draw++) {
        const instant before = clock_now();
        const instant due =
            backoff_jittered_deadline((struct backoff){100000, 500000}, (unsigned)_i);
        ck_assert(due >= clock_add_ms(before, full / 2) && due <= clock_after_ms(full));
        early += due < clock_add_ms(before, full * 3 / 4);
    }
    ck_assert(early > 0 && early < DRAWS);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("backoff");
    tcase_add_loop_test(test_case(suite, "backoff"),
                        a_pause_doubles_up_to_its_limit_and_is_spread_over_its_upper_half, 0, 5);
    return suite;
}
