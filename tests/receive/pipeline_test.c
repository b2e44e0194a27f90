/* What the pipeline promises a stage, seen by a stage that only takes notes. */
#include "endpoints/pubsub/subscriber.h"
#include "receive/jobs.h"

struct note_state {
    long number;
};

static void note_event(const struct stage *stage, const struct delivery *delivery,
                       const char *event) {
    const struct note_state *state = stage_state(stage, delivery);
    char word[WORD_SIZE];
    text_format(word, sizeof word, "%ld:%s", state->number, event);
    note(word);
}

static bool offer(struct stage *stage, struct delivery *delivery) {
    struct note_state *state = stage_state(stage, delivery);
    ck_assert_int_eq(state->number, 0);
    state->number = number_of(delivery->arrived);
    return true;
}

static void settled(struct stage *stage, struct delivery *delivery, enum delivery_outcome outcome) {
    static const char *const names[] = {"handled", "moved", "refused", "returned"};
    note_event(stage, delivery, names[outcome]);
}

static struct test_worker *open_with_stage(void) {
    static const struct subscriber_kind kind = {
        .message_kind = WARREN_PUBLICATION,
        .exchange_kind = WARREN_TOPIC_SPACE,
        .size = sizeof(warren_subscriber),
    };
    static const struct stage_type type = {
        .position = STAGE_DECODE,
        .state_size = sizeof(struct note_state),
        .offer = offer,
        .settled = settled,
    };
    struct test_worker *worker = open_node_for_worker();
    const warren_subscriber_options options = {.queue_name = "jobs", .json_only = true};
    warren_subscriber *subscriber = subscriber_new(worker->process, &kind, keep, &options, &error);
    assert_ok(subscriber && pipeline_add(&subscriber->listener, &type, &error), &error);
    worker->subscriber = subscriber_start(subscriber, "job", &error);
    assert_ok(worker->subscriber, &error);
    return worker;
}

START_TEST(a_stage_hears_each_outcome_once) {
    open_jobs(_i, NULL);
    const struct test_worker *worker = open_with_stage();
    publish_script("1 2");
    tally_await(&kept_count, 2);
    warren_ack(kept[0]);
    warren_requeue(kept[1]);
    tally_await(&kept_count, 3);
    warren_reject(kept[2], "no good");
    assert_journal("1:handled 2:returned 2:moved");
    ck_assert_int_eq(rig_queue_length(node, "dead.jobs"), 1);

    publish_script("x3 4");
    assert_journal("1:handled 2:returned 2:moved 3:refused");
    tally_await(&kept_count, 4);
    /* After a round trip, the cut cannot lose the acknowledgement of the refused message. */
    warren_queue_stats stats;
    assert_ok(warren_listener_get_stats(listener_of(worker), &stats, &error), &error);
    cut(worker);
    warren_retry(kept[3], "too late");
    assert_journal("1:handled 2:returned 2:moved 3:refused 4:returned");
    tally_await(&kept_count, 5);
    for (long i = 4; i < tally_count(&kept_count); i++)
        warren_ack(kept[i]);
}
END_TEST

static size_t stage_count(warren_delivery_handler *handler, warren_dispatch_options dispatch) {
    size_t count = 0;
    enum stage_position position = STAGE_ARRIVAL;
    const warren_listener *listener =
        listener_of(open_worker(handler, (warren_subscriber_options){.dispatch = dispatch}));
    for (const struct stage *stage = listener->pipeline.first; stage;
         stage = stage->next, count++) {
        ck_assert_int_ge(stage->type->position, position);
        position = stage->type->position;
    }
    return count;
}

START_TEST(a_feature_that_is_off_has_no_stage) {
    open_jobs(ON_MEMORY, NULL);
    warren_process *const pool[] = {rig_process(node, "pool"), NULL};
    const size_t plain = stage_count(keep, (warren_dispatch_options){0});
    ck_assert_uint_eq(stage_count(keep, (warren_dispatch_options){.ordered = true}), plain + 1);
    ck_assert_uint_eq(
        stage_count(keep, (warren_dispatch_options){.workers = pool, .remembered_ids = 1}),
        plain + 2);
}
END_TEST

static void note_topic(warren_delivery *delivery, void *state) {
    note(warren_delivery_topic(delivery));
}

static void await_tally(void *tally) {
    tally_await(tally, 1);
}

START_TEST(the_listeners_of_a_process_are_served_in_the_order_of_arrival) {
    static struct tally may_go_on;
    open_jobs(ON_MEMORY, NULL);
    warren_process *process = rig_process(node, "shared");
    warren_subscriber *subscribers[] = {
        warren_subscriber_open(process, "a", note_topic, NULL, &error),
        warren_subscriber_open(process, "b", note_topic, NULL, &error),
    };
    assert_ok(warren_process_post(process, await_tally, &may_go_on, &error), &error);
    for (int i = 0; i < 6; i++) {
        warren_publish(publisher, i % 2 ? "b" : "a", warren_message_from_text(""), NULL, &error);
        flush();
        warren_queue_stats stats;
        warren_listener_get_stats(warren_subscriber_listener(subscribers[i % 2]), &stats, &error);
    }
    tally_add(&may_go_on);
    assert_journal("a b a b a b");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("pipeline");
    TCase *tests = test_case(suite, "pipeline");
    tcase_add_checked_fixture(tests, NULL, close_jobs);
    add_on_both_transports(tests, a_stage_hears_each_outcome_once);
    tcase_add_test(tests, a_feature_that_is_off_has_no_stage);
    tcase_add_test(tests, the_listeners_of_a_process_are_served_in_the_order_of_arrival);
    return suite;
}
