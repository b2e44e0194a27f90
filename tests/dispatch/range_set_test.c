/* The set of ranges, against an array of flags. */
#include "dispatch/range_set.h"
#include "support/harness.h"

enum { STEPS = 20000, FEW = 200, MANY = 8 * RANGE_SET_MOST_RANGES };

/* Returns how many numbers the set has that it should not. */
static size_t play(uint64_t seed, uint32_t numbers, uint32_t longest) {
    static bool model[MANY + FEW];
    struct range_set set = {0};
    for (int step = 0; step < STEPS; step++) {
        const int64_t first = 1 + (int64_t)test_random(&seed, numbers);
        if (test_random(&seed, 4) == 0) {
            const int64_t last = first + test_random(&seed, longest);
            range_set_add(&set, first, last);
            for (int64_t number = first; number <= last; number++)
                model[number] = true;
        } else {
            range_set_remove(&set, first);
            model[first] = false;
        }
    }
    size_t extra = 0;
    for (int64_t number = 1; number < MANY + FEW; number++) {
        ck_assert(!model[number] || range_set_has(&set, number));
        extra += !model[number] && range_set_has(&set, number);
    }
    ck_assert_uint_le(set.count, RANGE_SET_MOST_RANGES);
    range_set_free(&set);
    return extra;
}

START_TEST(it_is_exact_while_it_has_room) {
    ck_assert_uint_eq(play((uint64_t)_i, FEW, 5), 0);
}
END_TEST

START_TEST(without_room_it_gains_numbers_and_loses_none) {
    ck_assert_uint_gt(play((uint64_t)_i, MANY, 1), 0);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("range_set");
    TCase *tests = test_case(suite, "model");
    tcase_add_loop_test(tests, it_is_exact_while_it_has_room, 1, 6);
    tcase_add_loop_test(tests, without_room_it_gains_numbers_and_loses_none, 1, 3);
    return suite;
}
