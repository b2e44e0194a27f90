/* A recall frees what every stage holds, though the handler is busy or paused. */
#include "endpoints/receive/listener.h"
#include "receive/jobs.h"

enum { MESSAGES = 20, ROUNDS = 3, OTHER_REFERENCES = 8 };

enum holder { HAND_OVER, ORDERING, WORKER_POOL, DEDUP, PULL_BUFFER, HOLDER_COUNT };

static struct tally started;
static struct tally may_return;

static void block(warren_delivery *delivery, void *state) {
    tally_add(&started);
    tally_await(&may_return, 1);
}

/* Each delivery in memory has a reference to its listener, and a few other things do too. */
static unsigned references(const struct test_worker *worker) {
    return atomic_load(&listener_of(worker)->refs.count);
}

/* Opens a worker in which all messages but the first wait in that stage. */
static struct test_worker *fill(enum holder holder) {
    static const warren_ordering_options waits = {.policy = WARREN_GAP_WAIT};
    static warren_delivery_handler *const handlers[HOLDER_COUNT] = {
        [HAND_OVER] = block, [ORDERING] = block, [WORKER_POOL] = block, [DEDUP] = keep};
    struct test_worker *worker = open_node_for_worker();
    warren_process *const pool[] = {rig_process(worker->node, "pool"), NULL};
    const warren_dispatch_options dispatch = {
        .ordering = holder == ORDERING ? &waits : NULL,
        .workers = holder == WORKER_POOL ? pool : NULL,
        .remembered_ids = holder == DEDUP ? 1 : 0,
    };
    /* On a quorum queue, each cut may double the messages: it can come between a copy and the
     * acknowledgement of its original. */
    const unsigned prefetch = (MESSAGES + 1) << ROUNDS;
    subscribe(worker, handlers[holder],
              (warren_subscriber_options){.prefetch = prefetch, .dispatch = dispatch});
    for (long number = MESSAGES + 1; number > 0; number--) {
        warren_message *message = numbered("", number + (number > 1));
        warren_message_set_id(message, "the same");
        publish(message);
    }
    if (holder != PULL_BUFFER)
        tally_await(holder == DEDUP ? &kept_count : &started, 1);
    assert_eventually(references(worker) > MESSAGES);
    return worker;
}

static void finish(void) {
    tally_add(&may_return);
    for (long i = 0; i < tally_count(&kept_count); i++)
        warren_ack(kept[i]);
    close_jobs();
}

/* On a quorum queue, a paused subscriber hands back only when it sees another consumer. */
static void pause_and_hand_back(const struct test_worker *worker) {
    struct test_worker *other = test_defaults_to_quorum(transport)
                                    ? open_worker(NULL, (warren_subscriber_options){.prefetch = 1})
                                    : NULL;
    warren_listener_pause(listener_of(worker));
    if (other) {
        assert_eventually(rig_queue_length(node, "q.jobs") >= MESSAGES - 1);
        close_worker(other);
    }
    assert_eventually(rig_queue_length(node, "q.jobs") >= MESSAGES);
}

START_TEST(a_pause_frees_what_goes_back) {
    open_jobs(_i % TRANSPORT_COUNT, NULL);
    const struct test_worker *worker = fill((enum holder)(_i / TRANSPORT_COUNT));
    for (int round = 0; round < ROUNDS; round++) {
        assert_eventually(references(worker) > MESSAGES);
        pause_and_hand_back(worker);
        assert_eventually(references(worker) <= OTHER_REFERENCES);
        warren_listener_resume(listener_of(worker));
    }
}
END_TEST

START_TEST(a_cut_frees_what_was_lost) {
    open_jobs(_i % TRANSPORT_COUNT, NULL);
    const struct test_worker *worker = fill((enum holder)(_i / TRANSPORT_COUNT));
    for (int round = 0; round < ROUNDS; round++) {
        cut(worker);
        await_length("q.jobs", 0);
    }
    faults_refuse(worker->faults, true);
    faults_cut(worker->faults);
    assert_eventually(references(worker) <= OTHER_REFERENCES);
}
END_TEST

START_TEST(cuts_during_a_pause_add_nothing_to_a_listener_that_keeps_its_messages) {
    open_jobs(_i, NULL);
    struct test_worker *worker = open_node_for_worker();
    warren_queue *quorum = warren_queue_open(worker->node, WARREN_PLAIN_QUEUE, "jobs",
                                             &(warren_queue_options){.quorum = true}, &error);
    subscribe(worker, note_delivery, (warren_subscriber_options){.queue = quorum});
    warren_listener_pause(listener_of(worker));
    for (long number = 1; number <= MESSAGES; number++)
        publish(numbered("", number));
    for (int round = 0; round < ROUNDS; round++) {
        assert_eventually(references(worker) > MESSAGES);
        cut(worker);
    }
    assert_eventually(references(worker) > MESSAGES);
    assert_eventually(references(worker) <= MESSAGES + OTHER_REFERENCES);
    warren_listener_resume(listener_of(worker));
    tally_await(&journal.words, MESSAGES);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("recall");
    TCase *tests = test_case(suite, "recall");
    tcase_add_checked_fixture(tests, NULL, finish);
    tcase_add_loop_test(tests, a_pause_frees_what_goes_back, 0, HOLDER_COUNT * TRANSPORT_COUNT);
    tcase_add_loop_test(tests, a_cut_frees_what_was_lost, 0, HOLDER_COUNT * TRANSPORT_COUNT);
    add_on_both_transports(tests,
                           cuts_during_a_pause_add_nothing_to_a_listener_that_keeps_its_messages);
    return suite;
}
