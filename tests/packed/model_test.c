/* A subscriber that settles, pauses and closes at random, against a model of what may arrive. */
#include "packed/packs.h"

enum { COUNT = 150, LARGEST_PACK = 12, MOST_PREFETCH = 9, SEEDS = 6 };

enum fate { FRESH, HELD, RETURNED, SETTLED };

/* Each kind of run adds moves to those of the one before, and gives up one promise. */
enum moves {
    SETTLING, /* No more than the prefetch is held. */
    PAUSING,  /* Messages first arrive in order. */
    CLOSING,  /* Nothing is lost, and nothing comes again unless it was given back. */
};

static uint64_t seed;
static enum moves moves;
static warren_subscriber *subscriber;
static unsigned prefetch;
static bool is_paused;
static enum fate fates[COUNT];
static warren_delivery *held[MOST_PREFETCH];
static unsigned held_count;
static long next_fresh, settled, rejected;

#define assert_model(condition, number)                                                            \
    ck_assert_msg(condition, "message %ld, prefetch %u: %s", number, prefetch, #condition)

static void publish_in_random_packs(void) {
    for (long first = 0, size = 0; first < COUNT; first += size) {
        size = test_random(&seed, 2) ? 1 : 1 + test_random(&seed, LARGEST_PACK);
        publish_together(first, (first + size < COUNT ? first + size : COUNT) - 1);
    }
    ck_assert_int_lt(rig_queue_length(node, "q.jobs"), COUNT / 2);
}

static void pull(void) {
    const bool is_full = held_count == prefetch;
    if (is_paused || settled + held_count == COUNT || (is_full && moves == SETTLING)) {
        warren_delivery *extra = warren_pull(subscriber, 0, &error);
        assert_model(!extra, number_in(extra));
    } else if (!is_full) {
        warren_delivery *delivery = warren_pull(subscriber, PATIENCE_MS, &error);
        assert_ok(delivery, &error);
        const long number = number_in(delivery);
        assert_model(fates[number] == FRESH || fates[number] == RETURNED, number);
        if (fates[number] == RETURNED)
            assert_model(warren_delivery_is_redelivered(delivery), number);
        else if (moves < CLOSING)
            assert_model(number == next_fresh++, number);
        fates[number] = HELD;
        held[held_count++] = delivery;
    }
}

static void settle(void) {
    if (!held_count)
        return;
    const unsigned which = test_random(&seed, held_count);
    warren_delivery *delivery = held[which];
    held[which] = held[--held_count];
    const unsigned way = test_random(&seed, 16);
    const bool returns = way < 3;
    fates[number_in(delivery)] = returns ? RETURNED : SETTLED;
    settled += !returns;
    rejected += way == 3;
    ck_assert(returns    ? warren_requeue(delivery)
              : way == 3 ? warren_reject(delivery, "at random")
                         : warren_ack(delivery));
}

static void set_paused(bool paused) {
    is_paused = paused;
    (paused ? warren_listener_pause
            : warren_listener_resume)(warren_subscriber_listener(subscriber));
}

static void subscribe(void) {
    prefetch = 1 + test_random(&seed, MOST_PREFETCH);
    subscriber = numbers_puller(node, "job", ON_JOBS(.prefetch = prefetch));
    is_paused = false;
}

static void reopen(void) {
    warren_subscriber_close(subscriber);
    while (held_count) {
        warren_delivery *delivery = held[--held_count];
        fates[number_in(delivery)] = RETURNED;
        warren_ack(delivery);
    }
    subscribe();
}

static void move(void) {
    const unsigned roll = test_random(&seed, 100);
    if (roll < 2 && moves >= CLOSING)
        reopen();
    else if (roll < 8 && moves >= PAUSING)
        set_paused(true);
    else if (roll < 55)
        pull();
    else
        settle();
    if (is_paused && test_random(&seed, 2))
        set_paused(false);
}

static void play(int run, enum moves allowed) {
    seed = (uint64_t)run / TRANSPORT_COUNT;
    moves = allowed;
    open_jobs(
        rig_node(run % TRANSPORT_COUNT, &(warren_node_options){.separate_publishing = seed % 2}));
    publish_in_random_packs();
    subscribe();
    while (settled < COUNT)
        move();
    set_paused(false);
    await_length("dead.jobs", rejected);
    close_with_nothing_left(subscriber);
}

START_TEST(any_settling_keeps_the_order_and_the_prefetch) {
    play(_i, SETTLING);
}
END_TEST

START_TEST(any_pausing_loses_repeats_and_reorders_nothing) {
    play(_i, PAUSING);
}
END_TEST

START_TEST(any_closing_loses_and_repeats_nothing) {
    play(_i, CLOSING);
}
END_TEST

Suite *test_suite(void) {
    const int runs = TRANSPORT_COUNT * SEEDS * (getenv("WARREN_TEST_LONG") ? 20 : 1);
    Suite *suite = suite_create("packed model");
    TCase *tests = test_case(suite, "model");
    tcase_add_loop_test(tests, any_settling_keeps_the_order_and_the_prefetch, 0, runs);
    tcase_add_loop_test(tests, any_pausing_loses_repeats_and_reorders_nothing, 0, runs);
    tcase_add_loop_test(tests, any_closing_loses_and_repeats_nothing, 0, runs);
    return suite;
}
