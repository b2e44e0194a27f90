/* The round-robin mailbox, with no broker. */
#include "keyed.h"

static warren_mailbox *mailbox;
static warren_process *process;
static warren_receiver *receivers[WORKERS];
static warren_error error;

static void open_with(warren_mailbox_options options) {
    process = rig_idle_process(NULL, "post");
    mailbox = warren_mailbox_new(&options, &error);
    assert_ok(mailbox, &error);
}

static void close_all(void) {
    warren_mailbox_release(mailbox);
    warren_process_close(process);
}

static warren_receiver *receive(warren_process *where, const char *type,
                                warren_mail_callback *callback, long index) {
    warren_receiver *receiver = warren_receiver_open(
        where, mailbox, type, callback, &(warren_receiver_options){.state = (void *)index}, &error);
    assert_ok(receiver, &error);
    return receiver;
}

static void send_job(long number) {
    if (!warren_mailbox_send(mailbox, "job", numbered("", number), NULL))
        ck_abort_msg("job %ld was refused", number);
}

static void step_until_empty(void) {
    while (warren_mailbox_get_stats(mailbox).waiting)
        ck_assert(warren_process_step(process, NULL));
}

/* ---- Against a model: for each type, a queue of whose turn it is ---- */

enum { TYPES = 3, MODEL_RECEIVERS = 12, STEPS = 3000, NOBODY = -1 };

static long served_by;
static bool must_leave;
static warren_receiver *model_receivers[MODEL_RECEIVERS];

static void serve_and_perhaps_leave(warren_message *message, warren_future *reply, void *index) {
    ck_assert(served_by == NOBODY && !reply);
    served_by = (long)index;
    if (must_leave)
        warren_receiver_close(model_receivers[served_by]);
    warren_message_release(message);
}

struct rotation {
    long indexes[MODEL_RECEIVERS];
    size_t count;
};

static void take_out(struct rotation *rotation, long index) {
    size_t kept = 0;
    for (size_t i = 0; i < rotation->count; i++)
        if (rotation->indexes[i] != index)
            rotation->indexes[kept++] = rotation->indexes[i];
    rotation->count = kept;
}

static void check_send(const char *type, struct rotation *rotation) {
    const long expected = rotation->count ? rotation->indexes[0] : NOBODY;
    served_by = NOBODY;
    ck_assert(warren_mailbox_send(mailbox, type, NULL, NULL) == (expected != NOBODY));
    step_until_empty();
    ck_assert_int_eq(served_by, expected);
    if (expected == NOBODY)
        return;
    take_out(rotation, expected);
    if (must_leave)
        model_receivers[expected] = NULL;
    else
        rotation->indexes[rotation->count++] = expected;
}

START_TEST(keeps_each_types_rotation_as_receivers_come_and_go) {
    static const char *const types[TYPES] = {"a", "b", "c"};
    struct rotation rotations[TYPES] = {0};
    uint64_t seed = (uint64_t)_i;
    uint64_t dropped = 0;
    open_with((warren_mailbox_options){.single_threaded = _i % 2});
    for (int step = 0; step < STEPS; step++) {
        const long index = test_random(&seed, MODEL_RECEIVERS);
        struct rotation *rotation = &rotations[index % TYPES];
        must_leave = test_random(&seed, 8) == 0;
        if (test_random(&seed, 3)) {
            dropped += rotation->count == 0;
            check_send(types[index % TYPES], rotation);
        } else if (model_receivers[index]) {
            warren_receiver_close(model_receivers[index]);
            model_receivers[index] = NULL;
            take_out(rotation, index);
        } else {
            model_receivers[index] =
                receive(process, types[index % TYPES], serve_and_perhaps_leave, index);
            rotation->indexes[rotation->count++] = index;
        }
        const warren_mailbox_stats stats = warren_mailbox_get_stats(mailbox);
        ck_assert(stats.dropped == dropped &&
                  stats.types == (uint64_t)(!!rotations[0].count + !!rotations[1].count +
                                            !!rotations[2].count));
    }
}
END_TEST

/* ---- One rule each ---- */

static void note_receiver(warren_message *message, warren_future *reply, void *index) {
    char word[WORD_SIZE];
    text_format(word, sizeof word, "%c%ld", (int)('a' + (long)index), number_of(message));
    note(word);
    warren_message_release(message);
}

START_TEST(what_waits_for_a_leaver_goes_to_the_others_or_is_counted) {
    open_with((warren_mailbox_options){0});
    for (long i = 0; i < 2; i++)
        receivers[i] = receive(process, "job", note_receiver, i);
    send_job(1);
    send_job(2);
    warren_receiver_close(receivers[0]);
    step_until_empty();
    assert_journal("b2 b1");
    warren_future *stranded = warren_mailbox_request(mailbox, "job", NULL, NULL);
    warren_receiver_close(receivers[1]);
    ck_assert(!warren_future_wait(stranded, 0, &error));
    assert_error(&error, WARREN_NOT_FOUND, "no receiver for \"job\"");
    warren_future_release(stranded);
    const warren_mailbox_stats stats = warren_mailbox_get_stats(mailbox);
    ck_assert(stats.delivered == 2 && stats.dropped == 1 && !stats.waiting && !stats.types);
}
END_TEST

static void change_and_reply(warren_message *message, warren_future *reply, void *state) {
    ck_assert(warren_message_set_body(message, "changed", strlen("changed"), NULL));
    warren_future_resolve(reply, message);
}

START_TEST(the_receiver_owns_the_message_and_may_reply_with_it) {
    open_with((warren_mailbox_options){0});
    receive(process, "job", change_and_reply, 0);
    ck_assert(warren_process_start(process, NULL));
    warren_message *kept = warren_message_from_text("kept");
    warren_future *answer = warren_mailbox_request(mailbox, "job", warren_message_ref(kept), NULL);
    assert_ok(warren_future_wait(answer, PATIENCE_MS, &error), &error);
    ck_assert_str_eq(warren_message_data(warren_future_result(answer)), "changed");
    ck_assert_str_eq(warren_message_data(kept), "kept");
    warren_future_release(answer);
    warren_message_release(kept);
}
END_TEST

static warren_future *kept_reply;

static void keep_reply(warren_message *message, warren_future *reply, void *state) {
    kept_reply = warren_future_ref(reply);
    warren_message_release(message);
}

START_TEST(a_request_fails_once_nobody_can_answer_and_a_cancelled_one_is_skipped) {
    open_with((warren_mailbox_options){0});
    receive(process, "job", keep_reply, 0);
    warren_future *cancelled = warren_mailbox_request(mailbox, "job", NULL, NULL);
    warren_future *answer = warren_mailbox_request(mailbox, "job", NULL, NULL);
    warren_future_cancel(cancelled);
    step_until_empty();
    ck_assert(!warren_future_is_done(answer) && warren_mailbox_get_stats(mailbox).delivered == 1);
    warren_future_release(kept_reply);
    ck_assert(!warren_future_wait(answer, 0, &error));
    assert_error(&error, WARREN_FAILED, "did not reply");
    warren_future_release(answer);
    warren_future_release(cancelled);
}
END_TEST

static bool accept_all(warren_message *message, void *state) {
    return true;
}

START_TEST(refuses_a_filter_and_what_passes_its_capacity) {
    open_with((warren_mailbox_options){.max_messages = 1});
    ck_assert(!warren_receiver_open(process, mailbox, "job", note_receiver,
                                    &(warren_receiver_options){.filter = accept_all}, &error));
    assert_error(&error, WARREN_INVALID, "filter");
    receive(process, "job", note_receiver, 0);
    send_job(1);
    ck_assert(!warren_mailbox_send(mailbox, "job", NULL, &error));
    assert_error(&error, WARREN_FULL, "full");
    ck_assert(warren_key_of("a") != warren_key_of("b") && warren_key_of(NULL) == warren_key_of(""));
}
END_TEST

/* ---- Threads ---- */

static warren_process *workers[WORKERS];
static struct tally times_seen[KEYED_MESSAGES + 1];

static void hire(long index, warren_mail_callback *callback) {
    workers[index] = rig_process(NULL, "worker");
    receivers[index] = receive(workers[index], "job", callback, index);
}

static void dismiss_workers(void) {
    for (long i = 0; i < WORKERS; i++)
        warren_process_close(workers[i]);
}

static void count_once(warren_message *message, warren_future *reply, void *index) {
    if (tally_add(&times_seen[number_of(message)]) != 1 ||
        !warren_process_is_current(workers[(long)index]))
        ck_abort_msg("%ld came twice, or on another thread", number_of(message));
    tally_add(&keyed_by[(long)index]);
    warren_message_release(message);
}

static void send_share(int index, void *state) {
    for (long number = index + 1; number <= KEYED_MESSAGES; number += WORKERS)
        send_job(number);
}

START_TEST(many_senders_feed_many_processes_evenly) {
    open_with((warren_mailbox_options){0});
    for (long i = 0; i < WORKERS; i++)
        hire(i, count_once);
    run_on_threads(WORKERS, send_share, NULL);
    for (long i = 0; i < WORKERS; i++)
        tally_await(&keyed_by[i], KEYED_MESSAGES / WORKERS);
    dismiss_workers();
}
END_TEST

static void check_order(warren_message *message, warren_future *reply, void *index) {
    check_keyed(message, (long)index);
    warren_message_release(message);
}

START_TEST(equal_keys_stay_with_one_of_four_workers_in_order) {
    open_with((warren_mailbox_options){.key = key_of});
    for (long i = 0; i < WORKERS; i++)
        hire(i, check_order);
    for (long number = 1; number <= KEYED_MESSAGES; number++)
        send_job(number);
    tally_await(&keyed_total, KEYED_MESSAGES);
    ck_assert_int_eq(tally_count(&keys_moved), 0);
    for (long i = 0; i < WORKERS; i++)
        ck_assert_int_eq(tally_count(&keyed_by[i]), KEYED_MESSAGES / WORKERS);
    dismiss_workers();
}
END_TEST

START_TEST(keys_keep_their_order_as_workers_come_and_go) {
    uint64_t seed = (uint64_t)_i;
    open_with((warren_mailbox_options){.key = key_of});
    for (long i = 0; i < WORKERS; i++)
        hire(i, check_order);
    for (long number = 1; number <= KEYED_MESSAGES; number++) {
        send_job(number);
        if (test_random(&seed, KEYS))
            continue;
        const long index = test_random(&seed, WORKERS);
        warren_process_close(workers[index]);
        hire(index, check_order);
    }
    tally_await(&keyed_total, KEYED_MESSAGES);
    dismiss_workers();
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("mailbox");
    TCase *tests = test_case(suite, "standalone");
    tcase_add_checked_fixture(tests, NULL, close_all);
    tcase_add_loop_test(tests, keeps_each_types_rotation_as_receivers_come_and_go, 1, 5);
    tcase_add_test(tests, what_waits_for_a_leaver_goes_to_the_others_or_is_counted);
    tcase_add_test(tests, the_receiver_owns_the_message_and_may_reply_with_it);
    tcase_add_test(tests, a_request_fails_once_nobody_can_answer_and_a_cancelled_one_is_skipped);
    tcase_add_test(tests, refuses_a_filter_and_what_passes_its_capacity);
    tcase_add_test(tests, many_senders_feed_many_processes_evenly);
    tcase_add_test(tests, equal_keys_stay_with_one_of_four_workers_in_order);
    tcase_add_loop_test(tests, keys_keep_their_order_as_workers_come_and_go, 1, 4);
    return suite;
}
