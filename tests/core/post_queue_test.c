/* The hand-over queue, with many posters and a reader that sleeps in each of its two ways. */
#include "core/container.h"
#include "core/post_queue.h"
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

static void read_all(struct post_queue *post_queue) {
    const instant give_up = clock_after_ms(PATIENCE_MS);
    while (total < POSTERS * EACH) {
        post_queue_wait(post_queue, give_up);
        if (clock_now() >= give_up)
            ck_abort_msg("a wake-up was lost after %d items", total);
        post_queue_collect(post_queue);
        while (post_queue_run_next(post_queue))
            continue;
    }
}

static void post_or_read(int index, void *post_queue) {
    if (index == POSTERS) {
        read_all(post_queue);
        return;
    }
    for (int i = 0; i < EACH; i++) {
        if (index % 2)
            post_queue_batch_wakeups();
        items[index][i] = (struct item){{.run = take}, index, i};
        post_queue_post(post_queue, &items[index][i].work);
        if (i % POSTS_PER_FLUSH == 0)
            post_queue_flush_wakeups();
    }
    post_queue_flush_wakeups();
}

START_TEST(each_posters_work_runs_once_and_in_order) {
    struct post_queue post_queue;
    post_queue_init(&post_queue);
    ck_assert(_i == 0 || post_queue_use_descriptor(&post_queue, NULL));
    run_on_threads(POSTERS + 1, post_or_read, &post_queue);
    ck_assert_int_eq(total, (intmax_t)POSTERS * EACH);
    post_queue_destroy(&post_queue);
}
END_TEST

START_TEST(closing_runs_what_was_accepted_and_refuses_the_rest) {
    struct post_queue post_queue;
    post_queue_init(&post_queue);
    for (int i = 0; i < 3; i++)
        items[0][i] = (struct item){{.run = take}, 0, i};
    ck_assert(post_queue_post(&post_queue, &items[0][0].work) && post_queue_collect(&post_queue));
    ck_assert(post_queue_post(&post_queue, &items[0][1].work));
    post_queue_close(&post_queue);
    ck_assert(!post_queue_post(&post_queue, &items[0][2].work));
    ck_assert_int_eq(total, 2);
    post_queue_destroy(&post_queue);
}
END_TEST

START_TEST(only_silent_posts_to_a_sleeping_reader_can_be_stolen) {
    struct post_queue post_queue;
    post_queue_init(&post_queue);
    struct work works[4];
    ck_assert_int_eq(post_queue_post_silently(&post_queue, &works[0]), POST_READER_AWAKE);
    ck_assert(!post_queue_steal(&post_queue) && !post_queue_sleep(&post_queue));
    ck_assert(post_queue_sleep_despite_silent_posts(&post_queue));
    ck_assert_int_eq(post_queue_post_silently(&post_queue, &works[1]), POST_READER_ASLEEP);
    ck_assert(post_queue_steal(&post_queue) == &works[0] && works[0].next == &works[1]);

    ck_assert_int_eq(post_queue_post_silently(&post_queue, &works[2]), POST_READER_ASLEEP);
    ck_assert(post_queue_post(&post_queue, &works[3]) && !post_queue_steal(&post_queue));
    post_queue_wake_up(&post_queue);
    ck_assert(!post_queue_sleep_despite_silent_posts(&post_queue));
    ck_assert(post_queue_collect(&post_queue) && post_queue.collected == &works[2]);
    post_queue_destroy(&post_queue);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("post_queue");
    TCase *tests = test_case(suite, "posting");
    tcase_add_loop_test(tests, each_posters_work_runs_once_and_in_order, 0, 2);
    tcase_add_test(tests, closing_runs_what_was_accepted_and_refuses_the_rest);
    tcase_add_test(tests, only_silent_posts_to_a_sleeping_reader_can_be_stolen);
    return suite;
}
