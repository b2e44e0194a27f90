/* The hand-over queue, with many posters and a reader that sleeps in each of its two ways. */
#include "core/container.h"
#include "core/inbox.h"
#include "support/rig.h"

enum { POSTERS = 4, EACH = 20000, POSTS_PER_FLUSH = 7 };

struct item {
    struct work work;
    int poster;
    int number;
};

static struct item items[POSTERS][EACH];
static int next_of[POSTERS];
static int total;

static void take(struct work *work) {
    const struct item *item = CONTAINER_OF(work, struct item, work);
    if (item->number != next_of[item->poster]++)
        ck_abort_msg("poster %d's item %d came out of turn", item->poster, item->number);
    total++;
}

static void read_all(struct inbox *inbox) {
    const instant give_up = clock_after_ms(PATIENCE_MS);
    while (total < POSTERS * EACH) {
        inbox_wait(inbox, give_up);
        if (clock_now() >= give_up)
            ck_abort_msg("a wake-up was lost after %d items", total);
        inbox_collect(inbox);
        while (inbox_run_next(inbox))
            continue;
    }
}

static void post_or_read(int index, void *inbox) {
    if (index == POSTERS) {
        read_all(inbox);
        return;
    }
    if (index % 2)
        inbox_batch_wakeups();
    for (int i = 0; i < EACH; i++) {
        items[index][i] = (struct item){{.run = take}, index, i};
        inbox_post(inbox, &items[index][i].work);
        if (i % POSTS_PER_FLUSH == 0)
            inbox_flush_wakeups();
    }
    inbox_flush_wakeups();
}

START_TEST(each_posters_work_runs_once_and_in_order) {
    struct inbox inbox;
    inbox_init(&inbox);
    ck_assert(_i == 0 || inbox_use_descriptor(&inbox, NULL));
    run_on_threads(POSTERS + 1, post_or_read, &inbox);
    ck_assert_int_eq(total, (intmax_t)POSTERS * EACH);
    inbox_destroy(&inbox);
}
END_TEST

START_TEST(closing_runs_what_was_accepted_and_refuses_the_rest) {
    struct inbox inbox;
    inbox_init(&inbox);
    for (int i = 0; i < 3; i++)
        items[0][i] = (struct item){{.run = take}, 0, i};
    ck_assert(inbox_post(&inbox, &items[0][0].work) && inbox_collect(&inbox));
    ck_assert(inbox_post(&inbox, &items[0][1].work));
    inbox_close(&inbox);
    ck_assert(!inbox_post(&inbox, &items[0][2].work));
    ck_assert_int_eq(total, 2);
    inbox_destroy(&inbox);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("inbox");
    TCase *tests = test_case(suite, "posting");
    tcase_add_loop_test(tests, each_posters_work_runs_once_and_in_order, 0, 2);
    tcase_add_test(tests, closing_runs_what_was_accepted_and_refuses_the_rest);
    return suite;
}
