/* Retries, dead letters and short-lived queues, under a default type and an `expires` policy. */
#include "core/clock.h"
#include "core/text.h"
#include "support/broker.h"
#include "support/numbers.h"
#include "support/shortcuts.h"

enum { DELAY_MS = 6000, DAY_MS = 24 * 60 * 60 * 1000 };

static const char definitions[] =
    "{\"policies\": [{\"vhost\": \"/\", \"name\": \"unused\", \"apply-to\": \"queues\","
    " \"pattern\": \"\", \"priority\": 0,"
    " \"definition\": {\"expires\": 4000}}],"
    " \"users\": [{\"name\": \"few\", \"password\": \"p\", \"tags\": \"\","
    " \"limits\": {\"max-channels\": 4}}],"
    " \"permissions\": [{\"user\": \"few\", \"vhost\": \"plain\", \"configure\": \".*\","
    " \"read\": \".*\", \"write\": \".*\"}]}";

static struct broker *broker;
static warren_error error;

static void start_broker(void) {
    broker = broker_open(&(struct broker_options){
        .quorum_vhosts = broker_is_at_least(NULL, 3, 10) ? (const char *[]){"quorum", NULL} : NULL,
        .vhosts = (const char *[]){"plain", NULL},
        .definitions = definitions});
    /* By default the broker looks for unused quorum queues only every 5 s. */
    broker_ctl(broker, 1, "eval", "application:set_env(rabbit, quorum_tick_interval, 200).", NULL);
}

static void stop_broker(void) {
    broker_close(broker);
}

static warren_node *open_node(void) {
    return rig_node_at(broker_url(broker, 1), NULL);
}

static void publish(warren_node *node, const char *topic, long count) {
    numbers_publish(numbers_publisher(node, topic, NULL), NULL, 1, count);
}

struct job {
    unsigned last_attempt; /* The one that succeeds. */
    struct tally failed;
    struct tally done;
    _Atomic instant done_at;
};

static void work(warren_delivery *delivery, void *state) {
    struct job *job = state;
    if (warren_delivery_attempt(delivery) < job->last_attempt) {
        warren_retry(delivery, "not yet");
        tally_add(&job->failed);
    } else {
        job->done_at = clock_now();
        tally_add(&job->done);
    }
}

/* `queue` is NULL for a private one. */
static warren_subscriber *start_worker(warren_node *node, const char *queue, struct job *job,
                                       unsigned delay_ms) {
    const warren_subscriber_options options = {
        .queue_name = queue,
        .state = job,
        .retry = {.attempts = job->last_attempt, .delay_ms = delay_ms, .max_delay_ms = delay_ms}};
    return subscribe_with(node, queue ? queue : "private", work, &options);
}

static warren_queue *retry_queue(warren_node *node, const char *delay, const char *queue) {
    char name[NAME_SIZE];
    text_format(name, sizeof name, "%s.retry.%s.%s.q.%s", test_space(), delay, test_space(), queue);
    return warren_queue_open(node, WARREN_FOREIGN_QUEUE, name, NULL, &error);
}

static bool has_counts(warren_queue *queue, uint64_t messages, uint64_t consumers) {
    warren_queue_stats stats;
    return warren_queue_get_stats(queue, &stats, NULL) && stats.messages == messages &&
           stats.consumers == consumers;
}

/* One test, since each of these takes longer than the policy. */
START_TEST(retries_and_dead_letters_outlast_the_policy_while_their_worker_runs) {
    enum { SHORT_MS = 200 };
    static struct job named = {2};
    static struct job private = {2};
    static struct job often = {DELAY_MS / SHORT_MS};
    warren_node *node = open_node();
    warren_subscriber *rejecter =
        numbers_puller(node, "bad", &(warren_subscriber_options){.queue_name = "bad"});
    start_worker(node, "named", &named, DELAY_MS);
    start_worker(node, NULL, &private, DELAY_MS);
    /* Its delay is far shorter than the policy, but publishing does not count as use. */
    start_worker(node, "often", &often, SHORT_MS);
    publish(node, "bad", 1);
    warren_reject(numbers_pull(rejecter, 1), "bad");
    const instant earliest = clock_after_ms(DELAY_MS);
    publish(node, "named", 1);
    publish(node, "private", 3);
    publish(node, "often", 3);

    tally_await(&named.done, 1);
    tally_await(&private.done, 3);
    tally_await(&often.done, 3);
    ck_assert(named.done_at >= earliest);
    ck_assert_int_eq(tally_count(&often.failed), 3L * (often.last_attempt - 1));
    ck_assert_int_eq(rig_queue_length(node, "dead.bad"), 1);
    ck_assert_int_eq(rig_logged("expires policy"), 0);
    /* An empty retry queue is left to expire. */
    warren_queue *queue = retry_queue(node, "6000", "named");
    assert_eventually(has_counts(queue, 0, 0));
    warren_node_close(node);
}
END_TEST

START_TEST(another_worker_keeps_the_retries_of_one_that_has_gone) {
    static struct job job = {2};
    warren_node *first = open_node();
    warren_node *second = open_node();
    start_worker(first, "jobs", &job, DELAY_MS + 1000);
    publish(second, "jobs", 3);
    warren_queue *queue = retry_queue(second, "7000", "jobs");
    assert_eventually(has_counts(queue, 2, 1));
    /* As in a deploy, the new worker starts before the old one stops. */
    start_worker(second, "jobs", &job, DELAY_MS + 1000);
    warren_node_close(first);
    tally_await(&job.done, 3);
    ck_assert_int_eq(tally_count(&job.failed), 3);
    warren_node_close(second);
}
END_TEST

START_TEST(a_worker_that_leaves_retries_behind_names_their_queue_and_the_policy) {
    static struct job job = {2};
    warren_node *node = open_node();
    warren_subscriber *worker = start_worker(node, "jobs", &job, DAY_MS);
    publish(node, "jobs", 2);
    warren_queue *queue = retry_queue(node, "v2.86400000", "jobs");
    assert_eventually(has_counts(queue, 1, 1));
    warren_subscriber_close(worker);
    assert_eventually(rig_logged(".q.jobs\" for 863") == 1);
    ck_assert_int_eq(rig_logged("an expires policy shorter than that deletes them"), 1);
    assert_eventually(has_counts(queue, 2, 0));
    warren_node_close(node);
}
END_TEST

START_TEST(a_retry_queue_that_goes_with_its_retries_is_logged) {
    static struct job job = {2};
    warren_node *node = open_node();
    start_worker(node, "jobs", &job, DAY_MS);
    publish(node, "jobs", 2);
    warren_queue *queue = retry_queue(node, "v2.86400000", "jobs");
    assert_eventually(has_counts(queue, 1, 1));
    assert_ok(warren_queue_delete(queue, NULL, &error), &error);
    assert_eventually(rig_logged(".q.jobs\" held retries and is gone") == 1);
    warren_node_close(node);
}
END_TEST

/* A worker that restarts returns the retry that it held, which a quorum queue counts. */
START_TEST(a_long_retry_does_not_come_early_for_being_returned_often) {
    enum { PAST_THE_DEFAULT_LIMIT = 22 };
    static struct job job = {2};
    warren_node *node = open_node();
    warren_queue *queue = retry_queue(node, "v2.86400000", "jobs");
    for (int run = 0; run < PAST_THE_DEFAULT_LIMIT; run++) {
        warren_subscriber *worker = start_worker(node, "jobs", &job, DAY_MS);
        if (run == 0)
            publish(node, "jobs", 2);
        assert_eventually(has_counts(queue, 1, 1));
        warren_subscriber_close(worker);
        assert_eventually(has_counts(queue, 2, 0));
    }
    ck_assert_int_eq(tally_count(&job.done), 0);
    warren_node_close(node);
}
END_TEST

START_TEST(under_a_limit_on_channels_a_new_listener_gets_the_retry_queue_s_channel) {
    static struct job job = {2};
    warren_node *observer = rig_node_at(broker_vhost_url(broker, NULL, "plain"), NULL);
    warren_node *node = rig_node_at(broker_vhost_url(broker, "few:p", "plain"), NULL);
    warren_queue *queue = retry_queue(observer, "v2.86400000", "jobs");
    /* The node learns the limit: it has room for three listeners and a sending channel. */
    start_worker(node, "jobs", &job, DAY_MS);
    start_worker(node, "second", &job, DAY_MS);
    warren_subscriber *third = start_worker(node, "third", &job, DAY_MS);
    publish(node, "nowhere", 1);
    ck_assert_ptr_null(warren_subscriber_open(warren_basic(node), "fourth", work, NULL, &error));
    assert_error(&error, WARREN_FULL, "channels");
    warren_subscriber_close(third);

    publish(observer, "jobs", 2);
    assert_eventually(has_counts(queue, 1, 1));
    start_worker(node, "third", &job, DAY_MS);
    assert_eventually(rig_logged("in use, so an expires policy would delete its retries") == 1);
    ck_assert(has_counts(queue, 2, 0));
    warren_node_close(node);
    warren_node_close(observer);
}
END_TEST

static void expect_type(const char *listing, const char *kind, const char *type) {
    char prefix[NAME_SIZE];
    text_format(prefix, sizeof prefix, "%s.%s", test_space(), kind);
    long count = 0;
    for (const char *line = listing; line; line = strchr(line + 1, '\n')) {
        if (!text_starts_with(line + (*line == '\n'), prefix))
            continue;
        ck_assert_msg(text_starts_with(strchr(line, '\t') + 1, type), "%s: %s", kind, listing);
        count++;
    }
    ck_assert_msg(count > 0, "no %s in %s", kind, listing);
}

START_TEST(only_named_queues_take_the_default_type) {
    static const warren_operation operations[] = {{.name = "agree", .handler = agree}, {0}};
    static struct job job = {2};
    warren_node *node = rig_node_at(broker_vhost_url(broker, NULL, "quorum"), NULL);
    warren_process *process = rig_process(node, "worker");
    rig_server(process, "named", operations, NULL);
    struct outcome outcome = {0};
    call_into(rig_client(process, "named"), "agree", &outcome);
    expect_result(&outcome, "true");
    start_worker(node, NULL, &job, DAY_MS);
    publish(node, "private", 1);
    warren_subscriber *rejecter =
        numbers_puller(node, "bad", &(warren_subscriber_options){.queue_name = "named"});
    publish(node, "bad", 1);
    warren_reject(numbers_pull(rejecter, 1), "bad");
    assert_eventually(rig_queue_length(node, "dead.named") == 1);

    const char *listing =
        broker_ctl(broker, 1, "list_queues", "-s", "-p", "quorum", "name", "type", NULL);
    static const char *const short_lived[] = {"reply.", "private.", "retry.", "node.",
                                              "rpc.worker"};
    for (size_t i = 0; i < sizeof short_lived / sizeof *short_lived; i++)
        expect_type(listing, short_lived[i], "classic");
    expect_type(listing, "q.named", "quorum");
    expect_type(listing, "rpc.named", "quorum");
    expect_type(listing, "dead.named", "quorum");
    warren_node_close(node);
}
END_TEST

static bool note_reason(const warren_dead_letter *letter, void *reason) {
    text_format(reason, WARREN_ERROR_MESSAGE_SIZE, "%s", letter->reason);
    return true;
}

/* It comes last, because a newer broker is told to call itself 3.9.9 from here on. */
START_TEST(rabbitmq_3_9_gets_a_dead_letter_in_place_of_a_retry_that_it_would_never_return) {
    static struct job named = {2};
    static struct job private = {2};
    if (broker_is_at_least(broker, 3, 10))
        broker_ctl(broker, 1, "eval",
                   "application:set_env(rabbit, server_properties, [{version, \"3.9.9\"}]).", NULL);
    warren_node *node = open_node();
    assert_eventually(rig_logged("; the oldest that Warren supports is 3.10") == 1);
    start_worker(node, "named", &named, 1);
    start_worker(node, NULL, &private, 1);
    publish(node, "named", 1);
    publish(node, "private", 1);
    tally_await(&private.done, 1);
    assert_eventually(rig_queue_length(node, "dead.named") == 1);
    char reason[WARREN_ERROR_MESSAGE_SIZE] = "";
    assert_ok(warren_dead_letters_list(node, "named", note_reason,
                                       &(warren_dead_letter_options){.state = reason}, &error),
              &error);
    ck_assert_msg(strstr(reason, "needs RabbitMQ 3.10 and the broker is 3.9.") &&
                      strstr(reason, ": not yet"),
                  "%s", reason);
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("policies");
    TCase *tests = test_case(suite, "policies");
    tcase_add_unchecked_fixture(tests, start_broker, stop_broker);
    if (test_runs_if(broker_is_at_least(NULL, 3, 10), "policies", "they need RabbitMQ 3.10")) {
        tcase_add_test(tests, retries_and_dead_letters_outlast_the_policy_while_their_worker_runs);
        tcase_add_test(tests, another_worker_keeps_the_retries_of_one_that_has_gone);
        tcase_add_test(tests, a_worker_that_leaves_retries_behind_names_their_queue_and_the_policy);
        tcase_add_test(tests, a_retry_queue_that_goes_with_its_retries_is_logged);
        tcase_add_test(tests, a_long_retry_does_not_come_early_for_being_returned_often);
        tcase_add_test(tests,
                       under_a_limit_on_channels_a_new_listener_gets_the_retry_queue_s_channel);
        tcase_add_test(tests, only_named_queues_take_the_default_type);
    }
    tcase_add_test(tests,
                   rabbitmq_3_9_gets_a_dead_letter_in_place_of_a_retry_that_it_would_never_return);
    return suite;
}
