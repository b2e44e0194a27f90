/* The rules of ordering against a model that keeps one mark for every number. */
#include "core/container.h"
#include "dispatch/sequencer.h"
#include "support/harness.h"

enum { SOURCES = 3, NUMBERS = 3000, STEPS = 8000, REACH = 12, MOST_HELD = 10, MOST_BYTES = 40 };

enum mark { UNSEEN, HELD, OUT, OWED, DONE };

struct cell {
    enum mark mark;
    bool has_copy;
    bool has_started;
    struct place *place;
};

static struct cell cells[SOURCES][NUMBERS];
static const char *const names[SOURCES] = {"0", "1", "2"};
static struct sequencer sequencer;

static size_t size_of(int64_t number) {
    return (size_t)number % 9;
}

/* The first number that has not had its turn. */
static int64_t front(size_t source) {
    int64_t number = 1;
    while (cells[source][number].mark == DONE || cells[source][number].mark == OUT)
        number++;
    return number;
}

static warren_ordering_stats modelled(void) {
    warren_ordering_stats stats = {0};
    for (size_t source = 0; source < SOURCES; source++)
        for (int64_t number = front(source), end = number + 20L * REACH; number < end; number++)
            if (cells[source][number].mark == HELD) {
                stats.held++;
                stats.held_bytes += size_of(number);
            }
    return stats;
}

static bool is_over_limits(size_t messages, size_t bytes) {
    const warren_ordering_stats stats = modelled();
    return stats.held + messages > MOST_HELD || stats.held_bytes + bytes > MOST_BYTES;
}

static void offer(uint64_t *seed) {
    const size_t source = test_random(seed, SOURCES);
    const int64_t near = front(source) + (test_random(seed, 3) ? test_random(seed, REACH) - 3L : 0);
    const int64_t number = near < 1 ? 1 : near;
    struct cell *cell = &cells[source][number];
    enum offer_result expected = OFFER_TAKEN;
    if (cell->mark == DONE || cell->mark == HELD || cell->has_copy)
        expected = OFFER_DUPLICATE;
    else if (cell->mark == OUT)
        cell->has_copy = true;
    else if (sequencer.options.policy == WARREN_GAP_WAIT && !sequencer.never_refuses &&
             number > front(source) && is_over_limits(1, size_of(number)))
        expected = OFFER_FULL;
    else
        cell->mark = HELD;
    const struct offer made = {cell, size_of(number), names[source], number};
    ck_assert_int_eq(sequencer_offer(&sequencer, &made, 1), expected);
}

static void check_skip(const warren_gap *gap) {
    const size_t source = (size_t)(gap->source[0] - '0');
    ck_assert(gap->is_full && is_over_limits(0, 0) && gap->first == front(source));
    for (int64_t number = gap->first; number <= gap->last; number++) {
        ck_assert_int_eq(cells[source][number].mark, UNSEEN);
        cells[source][number].mark = DONE;
    }
    ck_assert_int_eq(cells[source][gap->last + 1].mark, HELD);
}

static void take_turns(bool finishes_at_once) {
    struct turn turn;
    while (sequencer_next(&sequencer, 0, &turn)) {
        struct cell *cell = turn.item;
        if (!cell && turn.gap.policy == WARREN_GAP_SKIP)
            check_skip(&turn.gap);
        if (!cell)
            continue;
        const size_t source = (size_t)((char *)cell - (char *)cells) / sizeof cells[0];
        ck_assert(cell == &cells[source][front(source)] && cell->mark == HELD);
        *cell = (struct cell){.mark = finishes_at_once ? DONE : OUT, .place = turn.place};
        if (finishes_at_once)
            sequencer_finish(&sequencer, turn.place);
    }
    for (size_t source = 0; source < SOURCES; source++)
        ck_assert_int_ne(cells[source][front(source)].mark, HELD);
}

static void drop(void *item) {
}

START_TEST(follows_the_model_within_its_limits) {
    uint64_t seed = (uint64_t)_i;
    const warren_ordering_options options = {.policy = _i % 2 ? WARREN_GAP_WAIT : WARREN_GAP_SKIP,
                                             .max_messages = MOST_HELD,
                                             .max_bytes = MOST_BYTES};
    ck_assert(sequencer_init(&sequencer, &options, NULL));
    for (int step = 0; step < STEPS / 2; step++) {
        offer(&seed);
        take_turns(true);
        const warren_ordering_stats stats = sequencer_stats(&sequencer);
        const warren_ordering_stats model = modelled();
        ck_assert(stats.held == model.held && stats.held_bytes == model.held_bytes &&
                  stats.held <= MOST_HELD && stats.held_bytes <= MOST_BYTES);
    }
    ck_assert_int_gt(front(0), 100);
    sequencer_clear(&sequencer, drop);
}
END_TEST

static bool is_recalled(void *cell) {
    return !((struct cell *)cell)->has_started;
}

static void recall(void) {
    sequencer_recall(&sequencer, is_recalled, drop, 1);
    for (size_t source = 0; source < SOURCES; source++)
        for (struct cell *cell = cells[source]; cell < cells[source] + NUMBERS; cell++) {
            cell->has_copy = false;
            if (cell->mark == HELD || (cell->mark == OUT && !cell->has_started))
                cell->mark = OWED;
        }
}

/* Starts, finishes or returns the oldest item of a source that is out. */
static void settle(uint64_t *seed) {
    struct cell *cell = cells[test_random(seed, SOURCES)];
    const struct cell *end = cell + NUMBERS;
    while (cell < end && cell->mark != OUT)
        cell++;
    if (cell == end)
        return;
    if (!cell->has_started) {
        cell->has_started = true;
    } else if (test_random(seed, 4)) {
        ck_assert((sequencer_finish(&sequencer, cell->place) != NULL) == cell->has_copy);
        *cell = (struct cell){.mark = DONE};
    } else {
        sequencer_return(&sequencer, cell->place, 1);
        *cell = (struct cell){.mark = cell->has_copy ? HELD : OWED};
    }
}

START_TEST(takes_again_and_in_order_whatever_went_back) {
    uint64_t seed = (uint64_t)_i;
    ck_assert(
        sequencer_init(&sequencer, &(warren_ordering_options){.policy = WARREN_GAP_WAIT}, NULL));
    sequencer.never_refuses = true;
    for (int step = 0; step < STEPS; step++) {
        const uint32_t action = test_random(&seed, 100);
        if (action == 0)
            recall();
        else if (action < 50)
            settle(&seed);
        else
            offer(&seed);
        take_turns(false);
    }
    ck_assert_int_gt(front(0), 100);
    sequencer_clear(&sequencer, drop);
    ck_assert(sequencer_stats(&sequencer).held == 0 && sequencer_stats(&sequencer).sources == 0);
}
END_TEST

START_TEST(a_returned_number_is_no_duplicate_even_after_it_was_skipped) {
    const struct offer first = {cells, 0, "", 1};
    struct turn turn;
    ck_assert(sequencer_init(&sequencer, NULL, NULL));
    sequencer.keeps_late = true;
    sequencer_offer(&sequencer, &first, 1);
    ck_assert(sequencer_next(&sequencer, 0, &turn));
    sequencer_return(&sequencer, turn.place, 1);
    ck_assert(sequencer_next(&sequencer, sequencer_deadline(&sequencer), &turn));
    ck_assert(!turn.item && turn.gap.first == 1 && turn.gap.last == 1);
    ck_assert_int_eq(sequencer_offer(&sequencer, &first, 2), OFFER_TAKEN);
    ck_assert(sequencer_next(&sequencer, 0, &turn) && turn.item == cells && turn.is_late);
    sequencer_clear(&sequencer, drop);
}
END_TEST

START_TEST(a_gap_does_not_time_out_while_it_is_filling) {
    struct turn turn;
    ck_assert(sequencer_init(&sequencer, &(warren_ordering_options){.gap_timeout_ms = 10}, NULL));
    sequencer_offer(&sequencer, &(struct offer){cells, 0, "", 5}, clock_add_ms(0, 1));
    ck_assert(sequencer_deadline(&sequencer) == clock_add_ms(0, 11));
    sequencer_offer(&sequencer, &(struct offer){cells, 0, "", 1}, clock_add_ms(0, 9));
    ck_assert(sequencer_next(&sequencer, 0, &turn));
    ck_assert(sequencer_deadline(&sequencer) == clock_add_ms(0, 19));
    sequencer_clear(&sequencer, drop);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("sequencer");
    TCase *tests = test_case(suite, "model");
    tcase_add_loop_test(tests, follows_the_model_within_its_limits, 1, 5);
    tcase_add_loop_test(tests, takes_again_and_in_order_whatever_went_back, 1, 4);
    tcase_add_test(tests, a_returned_number_is_no_duplicate_even_after_it_was_skipped);
    tcase_add_test(tests, a_gap_does_not_time_out_while_it_is_filling);
    return suite;
}
