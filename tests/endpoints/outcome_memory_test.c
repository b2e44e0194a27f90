/* What the outcomes of publications and calls hold in memory while they wait to be read. */
#include "core/message.h"
#include "support/shortcuts.h"

enum { BODY_SIZE = 1024, BOUND = 8, MANY = 20 * BOUND, MOST_WAITING = 65536 };

/* Every message of a test shares this body, so its references count the messages that exist. */
static warren_message *body;

static warren_message *new_message(void) {
    static const char bytes[BODY_SIZE];
    if (!body)
        body = warren_message_from_bytes(bytes, sizeof bytes, NULL);
    return warren_message_from_body(body);
}

static size_t bytes_held(void) {
    return (size_t)(atomic_load(&body->refs.count) - 1) * BODY_SIZE;
}

static struct tally blocked, unblocked, succeeded, failed;

static void block(void *state) {
    tally_add(&blocked);
    tally_await(&unblocked, 1);
}

/* Its control thread runs nothing else until `unblocked` is raised. */
static warren_process *busy_process(warren_node *node) {
    warren_process *process = rig_process(node, "busy");
    ck_assert(warren_process_post(process, block, NULL, NULL));
    tally_await(&blocked, 1);
    return process;
}

static void count_outcome(warren_message *result, const warren_error *error, void *state) {
    if (error)
        ck_assert_uint_eq(warren_message_size(result), BODY_SIZE);
    tally_add(error ? &failed : &succeeded);
}

static const warren_publish_options with_callback = {.done = count_outcome};
static const warren_publish_options refusing = {.done = count_outcome, .never_wait = true};

/* No queue is bound to its topic, so with `report_unroutable` every message fails. */
static warren_publisher *open_publisher(warren_process *process, warren_publisher_options options) {
    warren_error error = {0};
    warren_publisher *publisher = warren_publisher_open(process, "unheard", &options, &error);
    assert_ok(publisher, &error);
    return publisher;
}

START_TEST(a_confirmed_message_is_freed_before_its_callback_runs) {
    warren_node *node = rig_node(_i, NULL);
    warren_publisher *publisher = open_publisher(
        busy_process(node), (warren_publisher_options){.max_bytes = (size_t)BOUND * BODY_SIZE});
    for (int i = 0; i < MANY; i++)
        ck_assert(warren_publish(publisher, NULL, new_message(), &with_callback, NULL));
    ck_assert(warren_publisher_flush(publisher, NULL));
    ck_assert_uint_eq(bytes_held(), 0);
    tally_add(&unblocked);
    tally_await(&succeeded, MANY);
    warren_node_close(node);
}
END_TEST

static bool publish_with_callback(warren_process *process, warren_publisher *publisher,
                                  warren_error *error) {
    return warren_publish(publisher, NULL, new_message(), &refusing, error);
}

static bool publish_with_continuation(warren_process *process, warren_publisher *publisher,
                                      warren_error *error) {
    warren_future *future = warren_publish_future(
        publisher, NULL, new_message(), &(warren_publish_options){.never_wait = true}, error);
    const bool is_accepted =
        future && warren_future_then(future, process, count_outcome, NULL, error);
    warren_future_release(future);
    return is_accepted;
}

/* The loop's index chooses the transport, and how the outcome is reported. */
START_TEST(failed_messages_count_against_max_bytes_until_their_callbacks_run) {
    const warren_publisher_options options = {.report_unroutable = true,
                                              .max_bytes = (size_t)BOUND * BODY_SIZE};
    warren_error error = {0};
    warren_node *node = rig_node(_i % 2, NULL);
    warren_process *process = busy_process(node);
    warren_publisher *publisher = open_publisher(process, options);
    long accepted = 0;
    while (accepted < MANY && (_i / 2 ? publish_with_continuation
                                      : publish_with_callback)(process, publisher, &error)) {
        accepted++;
        ck_assert(warren_publisher_flush(publisher, NULL));
    }
    ck_assert_uint_eq(bytes_held(), (size_t)BOUND * BODY_SIZE);
    assert_error(&error, WARREN_FULL, "callbacks");
    tally_add(&unblocked);
    assert_ok(warren_publish(publisher, NULL, new_message(), &with_callback, &error), &error);
    tally_await(&failed, BOUND + 1);
    assert_eventually(bytes_held() == 0);
    warren_node_close(node);
}
END_TEST

START_TEST(event_and_stream_publishers_have_the_same_bound) {
    const warren_publisher_options options = {.report_unroutable = true,
                                              .max_bytes = (size_t)BOUND * BODY_SIZE};
    warren_error error = {0};
    warren_node *node = rig_node(ON_MEMORY, NULL);
    warren_process *process = busy_process(node);
    warren_publisher *publisher =
        _i ? warren_event_publisher_open(
                 process, &(warren_event_publisher_options){.publisher = options}, &error)
           : warren_stream_publisher_open(process, "unheard",
                                          &(warren_stream_publisher_options){.publisher = options},
                                          &error);
    for (int i = 0; i < MANY; i++) {
        if (_i)
            warren_emit(publisher, "unheard", new_message(),
                        &(warren_emit_options){.publish = refusing}, &error);
        else
            warren_stream_send(publisher, new_message(), &refusing, &error);
        ck_assert(warren_publisher_flush(publisher, NULL));
    }
    ck_assert_uint_eq(bytes_held(), (size_t)BOUND * BODY_SIZE);
    assert_error(&error, WARREN_FULL, "callbacks");
    tally_add(&unblocked);
    tally_await(&failed, BOUND);
    warren_node_close(node);
}
END_TEST

START_TEST(a_publisher_bounds_the_callbacks_that_wait) {
    enum { BATCH = 1024 };
    warren_error error = {0};
    warren_node *node = rig_node(ON_MEMORY, NULL);
    warren_publisher *publisher = open_publisher(busy_process(node), (warren_publisher_options){0});
    long accepted = 0;
    while (accepted < 2L * MOST_WAITING && warren_publish(publisher, NULL, NULL, &refusing, &error))
        if (++accepted % BATCH == 0)
            ck_assert(warren_publisher_flush(publisher, NULL));
    ck_assert_int_eq(accepted, MOST_WAITING);
    assert_error(&error, WARREN_FULL, "callbacks");
    ck_assert(
        warren_publish(publisher, NULL, NULL, &(warren_publish_options){.never_wait = true}, NULL));
    tally_add(&unblocked);
    assert_ok(warren_publish(publisher, NULL, NULL, &with_callback, &error), &error);
    tally_await(&succeeded, accepted + 1);
    warren_node_close(node);
}
END_TEST

static struct tally published;

static void publish_past_the_bound(void *publisher) {
    warren_error error = {0};
    for (int i = 0; i < MANY; i++)
        assert_ok(warren_publish(publisher, NULL, new_message(), &with_callback, &error), &error);
    tally_add(&published);
}

/* The loop's index says whether the control thread publishes, or the thread that will start it. */
START_TEST(a_publisher_does_not_wait_for_callbacks_that_cannot_run_meanwhile) {
    warren_node *node = rig_node(ON_MEMORY, NULL);
    warren_process *process = rig_idle_process(node, "late");
    warren_publisher *publisher =
        open_publisher(process, (warren_publisher_options){.max_bytes = (size_t)BOUND * BODY_SIZE,
                                                           .report_unroutable = true});
    if (_i)
        ck_assert(warren_process_post(process, publish_past_the_bound, publisher, NULL));
    else
        publish_past_the_bound(publisher);
    ck_assert(warren_process_start(process, NULL));
    tally_await(&failed, MANY);
    warren_node_close(node);
}
END_TEST

/* The publisher's process waits for that handler, as it would in a blocking call. */
START_TEST(a_handler_of_another_process_does_not_wait_for_callbacks) {
    warren_node *node = rig_node(ON_MEMORY, NULL);
    warren_publisher *publisher = open_publisher(
        busy_process(node), (warren_publisher_options){.max_bytes = (size_t)BOUND * BODY_SIZE,
                                                       .report_unroutable = true});
    ck_assert(
        warren_process_post(rig_process(node, "other"), publish_past_the_bound, publisher, NULL));
    tally_await(&published, 1);
    tally_add(&unblocked);
    tally_await(&failed, MANY);
    warren_node_close(node);
}
END_TEST

START_TEST(futures_that_the_program_keeps_do_not_stop_its_publisher) {
    warren_future *futures[MANY];
    warren_node *node = rig_node(ON_MEMORY, NULL);
    warren_publisher *publisher =
        open_publisher(rig_process(node, "idle"),
                       (warren_publisher_options){.max_bytes = (size_t)BOUND * BODY_SIZE,
                                                  .report_unroutable = true});
    for (int i = 0; i < MANY; i++)
        futures[i] = warren_publish_future(publisher, NULL, new_message(), NULL, NULL);
    for (int i = 0; i < MANY; i++) {
        ck_assert(!warren_future_wait(futures[i], PATIENCE_MS, NULL));
        ck_assert_uint_eq(warren_message_size(warren_future_result(futures[i])), BODY_SIZE);
        warren_future_release(futures[i]);
    }
    warren_node_close(node);
}
END_TEST

static const warren_operation operations[] = {{.name = "agree", .handler = agree}, {0}};

START_TEST(a_request_is_freed_before_its_callback_runs_or_its_future_is_released) {
    warren_node *node = rig_node(_i, NULL);
    rig_server(rig_process(node, "server"), "yes", operations, NULL);
    warren_rpc_client *client = rig_client(busy_process(node), "yes");
    for (int i = 0; i < MANY; i++)
        ck_assert(
            warren_call_async(client, "agree", new_message(), NULL, count_outcome, NULL, NULL));
    warren_future *future = warren_call_future(client, "agree", new_message(), NULL, NULL);
    ck_assert(warren_future_wait(future, PATIENCE_MS, NULL));
    assert_eventually(bytes_held() == 0);
    warren_future_release(future);
    tally_add(&unblocked);
    tally_await(&succeeded, MANY);
    warren_node_close(node);
}
END_TEST

static warren_rpc_client *open_bounded_client(warren_process *process) {
    warren_error error = {0};
    warren_rpc_client *client = warren_rpc_client_open(
        process, "yes", &(warren_rpc_client_options){.max_calls = BOUND}, &error);
    assert_ok(client, &error);
    return client;
}

/* Replies come in order, so this waits for those of the earlier calls. */
static void await_replies(warren_rpc_client *client) {
    warren_error error = {0};
    warren_message *reply = warren_call(client, "agree", NULL, NULL, &error);
    assert_ok(reply, &error);
    warren_message_release(reply);
}

static bool call_with_callback(warren_process *process, warren_rpc_client *client,
                               warren_error *error) {
    return warren_call_async(client, "agree", NULL, NULL, count_outcome, NULL, error);
}

static bool call_with_continuation(warren_process *process, warren_rpc_client *client,
                                   warren_error *error) {
    warren_future *future = warren_call_future(client, "agree", NULL, NULL, error);
    const bool is_accepted =
        future && warren_future_then(future, process, count_outcome, NULL, error);
    warren_future_release(future);
    return is_accepted;
}

static void count_answer(warren_message *answer, void *state) {
    tally_add(&succeeded);
}

static bool call_with_answer_callback(warren_process *process, warren_rpc_client *client,
                                      warren_error *error) {
    warren_future *future = warren_answers_each(
        warren_call_stream(client, "agree", NULL, NULL, error), count_answer, NULL, error);
    warren_future_release(future);
    return future != NULL;
}

START_TEST(calls_count_against_max_calls_until_their_callbacks_run) {
    static bool (*const ways[])(warren_process *, warren_rpc_client *, warren_error *) = {
        call_with_callback, call_with_continuation, call_with_answer_callback};
    warren_error error = {0};
    warren_node *node = rig_node(ON_MEMORY, NULL);
    rig_server(rig_process(node, "server"), "yes", operations, NULL);
    warren_process *process = busy_process(node);
    warren_rpc_client *client = open_bounded_client(process);
    long accepted = 0;
    for (; accepted < MANY && ways[_i](process, client, &error); accepted++)
        await_replies(client);
    ck_assert_int_eq(accepted, BOUND);
    assert_error(&error, WARREN_FULL, "callbacks");
    tally_add(&unblocked);
    tally_await(&succeeded, BOUND);
    assert_eventually(ways[_i](process, client, NULL));
    tally_await(&succeeded, BOUND + 1);
    warren_node_close(node);
}
END_TEST

static void call_past_the_bound(void *client) {
    warren_error error = {0};
    for (int i = 0; i < MANY; i++) {
        assert_ok(call_with_callback(NULL, client, &error), &error);
        await_replies(client);
    }
}

START_TEST(a_callback_is_not_refused_a_call_because_others_wait) {
    warren_node *node = rig_node(ON_MEMORY, NULL);
    rig_server(rig_process(node, "server"), "yes", operations, NULL);
    warren_process *process = rig_process(node, "caller");
    ck_assert(
        warren_process_post(process, call_past_the_bound, open_bounded_client(process), NULL));
    tally_await(&succeeded, MANY);
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("outcome memory");
    TCase *tests = test_case(suite, "publishing");
    add_on_both_transports(tests, a_confirmed_message_is_freed_before_its_callback_runs);
    tcase_add_loop_test(tests, failed_messages_count_against_max_bytes_until_their_callbacks_run, 0,
                        4);
    tcase_add_loop_test(tests, event_and_stream_publishers_have_the_same_bound, 0, 2);
    tcase_add_test(tests, a_publisher_bounds_the_callbacks_that_wait);
    tcase_add_loop_test(tests, a_publisher_does_not_wait_for_callbacks_that_cannot_run_meanwhile, 0,
                        2);
    tcase_add_test(tests, a_handler_of_another_process_does_not_wait_for_callbacks);
    tcase_add_test(tests, futures_that_the_program_keeps_do_not_stop_its_publisher);
    tests = test_case(suite, "calling");
    add_on_both_transports(tests,
                           a_request_is_freed_before_its_callback_runs_or_its_future_is_released);
    tcase_add_loop_test(tests, calls_count_against_max_calls_until_their_callbacks_run, 0, 3);
    tcase_add_test(tests, a_callback_is_not_refused_a_call_because_others_wait);
    return suite;
}
