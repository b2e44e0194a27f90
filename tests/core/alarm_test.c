/* The heap of alarms against a plain array. */
#include "core/alarm.h"
#include "core/container.h"
#include "support/harness.h"

enum { ALARMS = 200, STEPS = 20000, HORIZON = 1000 };

static struct alarm *rung;

static void note_ring(struct alarm *alarm) {
    rung = alarm;
}

static instant earliest_of(const instant due[ALARMS]) {
    instant earliest = NEVER;
    for (size_t i = 0; i < ALARMS; i++)
        earliest = clock_earlier(earliest, due[i]);
    return earliest;
}

START_TEST(rings_the_earliest_whatever_was_set_moved_or_cleared) {
    uint64_t seed = (uint64_t)_i;
    struct alarms heap = {0};
    struct alarm alarms[ALARMS];
    instant due[ALARMS];
    for (size_t i = 0; i < LENGTH_OF(alarms); i++) {
        alarms[i] = (struct alarm){.ring = note_ring};
        due[i] = NEVER;
    }
    for (int step = 0; step < STEPS; step++) {
        const uint32_t which = test_random(&seed, ALARMS);
        const instant at = test_random(&seed, HORIZON);
        const uint32_t action = test_random(&seed, 4);
        if (action == 0) {
            alarm_clear(&heap, &alarms[which]);
            due[which] = NEVER;
        } else if (action > 1) {
            alarm_set(&heap, &alarms[which], at);
            due[which] = at;
        } else if (alarms_ring_next(&heap, at)) {
            ck_assert(due[rung - alarms] == earliest_of(due) && rung->due <= at);
            due[rung - alarms] = NEVER;
        } else {
            ck_assert_int_gt(earliest_of(due), at);
        }
        ck_assert(alarms_next(&heap) == earliest_of(due) &&
                  alarm_is_set(&alarms[which]) == (due[which] != NEVER));
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("alarm");
    tcase_add_loop_test(test_case(suite, "model"),
                        rings_the_earliest_whatever_was_set_moved_or_cleared, 1, 4);
    return suite;
}
