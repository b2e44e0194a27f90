/* The heap of timers against a plain array. */
#include "core/container.h"
#include "core/timer.h"
#include "support/harness.h"

enum { TIMERS = 200, STEPS = 20000, HORIZON = 1000 };

static struct timer *last_expired;

static void on_expired(struct timer *timer) {
    last_expired = timer;
}

static instant earliest_of(const instant due[TIMERS]) {
    instant earliest = NEVER;
    for (size_t i = 0; i < TIMERS; i++)
        earliest = clock_earlier(earliest, due[i]);
    return earliest;
}

START_TEST(expires_the_earliest_whatever_was_set_moved_or_cleared) {
    uint64_t seed = (uint64_t)_i;
    struct timer_heap heap = {0};
    struct timer timers[TIMERS];
    instant due[TIMERS];
    for (size_t i = 0; i < LENGTH_OF(timers); i++) {
        timers[i] = (struct timer){.expired = on_expired};
        due[i] = NEVER;
    }
    for (int step = 0; step < STEPS; step++) {
        const uint32_t which = test_random(&seed, TIMERS);
        const instant at = test_random(&seed, HORIZON);
        const uint32_t action = test_random(&seed, 4);
        if (action == 0) {
            timer_clear(&heap, &timers[which]);
            due[which] = NEVER;
        } else if (action > 1) {
            timer_set(&heap, &timers[which], at);
            due[which] = at;
        } else if (timers_expire_next(&heap, at)) {
            ck_assert(due[last_expired - timers] == earliest_of(due) && last_expired->due <= at);
            due[last_expired - timers] = NEVER;
        } else {
            ck_assert_int_gt(earliest_of(due), at);
        }
        ck_assert(timers_next(&heap) == earliest_of(due) &&
                  timer_is_set(&timers[which]) == (due[which] != NEVER));
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("timer");
    tcase_add_loop_test(test_case(suite, "model"),
                        expires_the_earliest_whatever_was_set_moved_or_cleared, 1, 4);
    return suite;
}
