/* Calling every worker of a service. */
#include "../endpoints/desk.h"

#include <warren/answers.h>

static void tell(warren_request *request, void *words) {
    if (words)
        warren_reply(request, warren_message_from_text(words));
    else
        warren_reply_failure(request, 507, "no_space", NULL, "the disk is full");
}

static void add_worker(warren_process *process, const char *service, const char *words) {
    rig_server(process, service, (warren_operation[]){{"own", .handler = tell}, {0}},
               (void *)words);
}

static warren_answers *ask_all(const char *operation, unsigned count, unsigned timeout_ms) {
    const warren_call_all_options options = {.count = count, .timeout_ms = timeout_ms};
    warren_answers *answers = warren_call_all(client, operation, NULL, &options, &error);
    assert_ok(answers, &error);
    return answers;
}

/* Takes `answers`, and leaves their outcome in `error`. */
static int count_answers(warren_answers *answers) {
    int count = 0;
    for (warren_message *answer = NULL; (answer = warren_answers_next(answers, &error)); count++)
        warren_message_release(answer);
    warren_answers_close(answers);
    return count;
}

START_TEST(every_worker_answers_once_under_its_own_name_failures_too) {
    static const char service[] = "a.*.#";
    node = rig_node(_i, NULL);
    warren_node *other = rig_node(_i, NULL);
    warren_process *named = rig_process(node, "named");
    warren_process *failing = rig_process(other, "failing");
    add_worker(named, service, "n");
    add_worker(failing, service, NULL);
    add_worker(warren_basic(other), service, "b");
    add_worker(warren_basic(other), service, "b");
    add_worker(named, "a.b.c", "another service's");
    client = rig_client(warren_basic(node), service);

    warren_answers *answers = ask_all("own", 4, 0);
    json_t *by_worker = json_object();
    for (warren_message *answer = NULL; (answer = warren_answers_next(answers, &error));) {
        const char *said =
            warren_answer_succeeded(answer, &error) ? warren_message_data(answer) : error.name;
        json_object_set_new(by_worker, warren_answer_worker(answer), json_string(said));
        warren_message_release(answer);
    }
    ck_assert_int_eq(error.kind, WARREN_OK);
    ck_assert_uint_eq(json_object_size(by_worker), 4);
    ck_assert_str_eq(json_string_value(json_object_get(by_worker, warren_process_id(named))), "n");
    ck_assert_str_eq(json_string_value(json_object_get(by_worker, warren_process_id(failing))),
                     "no_space");
    json_decref(by_worker);
    warren_answers_close(answers);
    warren_node_close(other);
    warren_node_close(node);
}

/* A deadline may pass before anybody has answered, so this gives it longer until one has. */
static void gather_one(unsigned count) {
    for (unsigned timeout_ms = 50; count_answers(ask_all("echo", count, timeout_ms)) != 1;
         timeout_ms *= 2)
        ck_assert_uint_lt(timeout_ms, PATIENCE_MS);
}

START_TEST(the_deadline_ends_it_well_unless_too_few_have_answered) {
    open_desk(rig_node(_i, NULL), NULL);
    gather_one(0);
    ck_assert_int_eq(error.kind, WARREN_OK);
    gather_one(2);
    assert_error(&error, WARREN_TIMEOUT, "1 of 2 workers");
    warren_listener_pause(warren_rpc_server_listener(server));
    ck_assert_int_eq(count_answers(ask_all("echo", 0, 50)), 0);
    ck_assert_int_eq(error.kind, WARREN_TIMEOUT);
    warren_node_close(node);
}

START_TEST(no_worker_fails_at_once_even_where_its_queue_remains) {
    node = rig_node(_i, NULL);
    client = rig_client(warren_basic(node), "desk");
    ck_assert_int_eq(count_answers(ask_all("echo", 0, 10 * PATIENCE_MS)), 0);
    assert_error(&error, WARREN_NOT_FOUND, "no worker of \"desk\"");
    open_desk(node, NULL);
    warren_rpc_server_close(server);
    assert_eventually(count_answers(ask_all("echo", 0, 200)) == 0 &&
                      error.kind == WARREN_NOT_FOUND);
    warren_node_close(node);
}

START_TEST(closing_it_cancels_the_workers_that_have_not_answered) {
    open_desk(rig_node(_i, NULL), NULL);
    warren_answers *answers = ask_all("hold", 0, 0);
    tally_await(&holding, 1);
    warren_answers_close(answers);
    assert_eventually(warren_request_is_cancelled(held));
    warren_reply(held, NULL);
    warren_node_close(node);
}

static bool refuse_b(const warren_envelope *envelope, void *state, warren_error *refusal) {
    return strcmp(warren_message_data(envelope->message), "b") != 0 ||
           warren_error_set(refusal, 401, NULL, "not b");
}

static void tally_by_outcome(warren_message *answer, void *tallies) {
    ck_assert(warren_process_is_current(caller) && warren_answer_worker(answer));
    tally_add((struct tally *)tallies + warren_answer_succeeded(answer, NULL));
}

START_TEST(a_refused_reply_is_that_workers_failure_and_the_others_still_come) {
    open_desk(rig_node(_i, NULL), NULL);
    add_worker(worker, "desk", "b");
    warren_intercept(caller, WARREN_INBOUND, refuse_b, NULL, &error);
    struct tally tallies[2] = {0};
    warren_future *end =
        warren_answers_each(ask_all("own", 2, 0), tally_by_outcome, tallies, &error);
    assert_ok(warren_future_wait(end, PATIENCE_MS, &error), &error);
    ck_assert(tally_count(&tallies[0]) == 1 && tally_count(&tallies[1]) == 1);
    warren_future_release(end);
    warren_node_close(node);
}

START_TEST(a_worker_that_is_held_up_refuses_past_a_limit) {
    enum { LIMIT = 1024 };
    static warren_answers *waiting[LIMIT];
    open_desk(rig_node(ON_MEMORY, NULL), NULL);
    warren_listener_pause(warren_rpc_server_listener(server));
    for (int i = 0; i < LIMIT; i++)
        waiting[i] = ask_all("echo", 1, 0);
    warren_answers *answers = ask_all("echo", 1, 0);
    warren_message *answer = warren_answers_next(answers, &error);
    ck_assert(!warren_answer_succeeded(answer, &error));
    assert_error(&error, WARREN_FAILED, "has not answered");
    warren_message_release(answer);
    warren_answers_close(answers);
    warren_listener_resume(warren_rpc_server_listener(server));
    for (int i = 0; i < LIMIT; i++)
        ck_assert_int_eq(count_answers(waiting[i]), 1);
    ck_assert_int_eq(count_answers(ask_all("echo", 1, 0)), 1);
    ck_assert_int_eq(tally_count(&echoed), LIMIT + 1);
    warren_node_close(node);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("calling all");
    TCase *tests = test_case(suite, "calling all");
    add_on_both_transports(tests, every_worker_answers_once_under_its_own_name_failures_too);
    add_on_both_transports(tests, the_deadline_ends_it_well_unless_too_few_have_answered);
    add_on_both_transports(tests, no_worker_fails_at_once_even_where_its_queue_remains);
    add_on_both_transports(tests, closing_it_cancels_the_workers_that_have_not_answered);
    add_on_both_transports(tests,
                           a_refused_reply_is_that_workers_failure_and_the_others_still_come);
    tcase_add_test(tests, a_worker_that_is_held_up_refuses_past_a_limit);
    return suite;
}
