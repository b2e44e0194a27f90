/* The dialects of Celery, Nest and Nameko between two Warren endpoints, and against messages that
 * no sound peer sends. The Python tests beside this one have the frameworks themselves. */
#include "core/clock.h"
#include "core/container.h"
#include "support/shortcuts.h"

#include <stdio.h>
#include <warren/dead_letters.h>
#include <warren/dialect.h>
#include <warren/security.h>

enum framework { CELERY, NEST, NAMEKO, FRAMEWORK_COUNT };

static struct {
    warren_node *node;
    warren_process *serving;
    warren_process *calling;
    char service[WARREN_NAME_MAX];
    warren_dialect dialect;
    struct tally runs;
    struct tally failures;
} world;

static warren_error error;

static void add(warren_request *request, void *state) {
    tally_add(&world.runs);
    warren_reply_json(request, json_integer(warren_param_integer(request, "a") +
                                            warren_param_integer(request, "b")));
}

static void echo(warren_request *request, void *state) {
    warren_reply(request, warren_message_from_body(warren_request_message(request)));
}

static void sell_out(warren_request *request, void *state) {
    tally_add(&world.failures);
    warren_reply_failure(request, 409, warren_param_string(request, "name"),
                         json_pack("{s:i, s:s}", "code", 7, "message", "inner"), "no crêpes");
}

static void fail_once(warren_request *request, void *state) {
    static char first_id[WARREN_NAME_MAX + 1];
    if (first_id[0]) {
        warren_reply_json(request, json_boolean(strcmp(first_id, warren_request_id(request)) == 0));
        return;
    }
    snprintf(first_id, sizeof first_id, "%s", warren_request_id(request));
    warren_reply_failure(request, 503, NULL, NULL, "not yet");
}

static void tell_expiry(warren_request *request, void *state) {
    const char *expires = warren_message_header(warren_request_message(request), "expires");
    warren_reply_json(request, json_boolean(expires));
}

static void begin(enum framework framework, int transport) {
    const warren_dialect *const dialects[] = {warren_celery_dialect(), warren_nest_dialect(),
                                              warren_nameko_dialect()};
    world.dialect = *dialects[framework];
    world.node = rig_node_at(test_admin_url(transport), NULL);
    world.serving = rig_process(world.node, "serving");
    world.calling = rig_process(world.node, "calling");
    snprintf(world.service, sizeof world.service, "%s_shop", test_space());
}

static void end(void) {
    warren_node_close(world.node);
}

static warren_rpc_server *serve(const warren_dialect *dialect) {
    static const warren_operation operations[] = {
        {"add", "a:integer b:integer", add}, {"echo", NULL, echo},
        {"fail", "name:string", sell_out},   {"fail_once", "", fail_once},
        {"expires", "", tell_expiry},        {0}};
    const warren_rpc_server_options options = {.dialect = dialect, .dispatch.remembered_ids = 9};
    warren_rpc_server *server =
        warren_rpc_server_open(world.serving, world.service, operations, &options, &error);
    assert_ok(server, &error);
    return server;
}

static warren_rpc_client *client_in(const warren_dialect *dialect) {
    warren_rpc_client *client = warren_rpc_client_open(
        world.calling, world.service, &(warren_rpc_client_options){.dialect = dialect}, &error);
    assert_ok(client, &error);
    return client;
}

static warren_message *json_text(const char *text) {
    return warren_message_from_bytes(text, strlen(text), "application/json");
}

static void expect_body(warren_message *result, const char *body) {
    assert_ok(result, &error);
    ck_assert_str_eq(warren_message_data(result), body);
    warren_message_release(result);
}

/* `_i` gives the framework and the transport. */
static warren_rpc_client *begin_with_both_ends(int index) {
    begin((enum framework)(index % FRAMEWORK_COUNT), index / FRAMEWORK_COUNT);
    serve(&world.dialect);
    return client_in(&world.dialect);
}

START_TEST(arguments_and_results_cross) {
    warren_rpc_client *client = begin_with_both_ends(_i);
    expect_body(warren_call(client, "add", json_text("[2,3]"), NULL, &error), "5");
    expect_body(warren_call(client, "add", json_text("{\"b\":3,\"a\":-3}"), NULL, &error), "0");
    static const char values[] = "[null,false,19.99,\"é\\u0000\",18446744073709551615]";
    expect_body(warren_call(client, "echo", json_text(values), NULL, &error), values);
    expect_body(warren_call(client, "echo", NULL, NULL, &error), "{}");
    warren_message *compressed = json_text(values);
    warren_message_compress(compressed, "gzip");
    expect_body(warren_call(client, "echo", compressed, NULL, &error), values);
}
END_TEST

START_TEST(a_failure_keeps_its_code_name_message_and_details) {
    warren_rpc_client *client = begin_with_both_ends(_i);
    static const char *const names[] = {"sold_out", "ValueError", "shop.errors.SoldOut"};
    for (size_t i = 0; i < LENGTH_OF(names); i++) {
        ck_assert(!warren_call_json(client, "fail", json_pack("[s]", names[i]), NULL, &error));
        ck_assert_int_eq(error.code, 409);
        ck_assert_str_eq(error.name, names[i]);
        ck_assert_str_eq(error.message, "no crêpes");
        ck_assert_str_eq(error.details, "{\"code\":7,\"message\":\"inner\"}");
    }
    ck_assert(!warren_call(client, "subtract", NULL, NULL, &error));
    assert_error(&error, WARREN_FAILED, "has no operation \"subtract\"");
    ck_assert(!warren_call(client, "add", json_text("[2]"), NULL, &error));
    ck_assert_str_eq(error.name, "bad_arguments");
}
END_TEST

START_TEST(a_retried_call_keeps_its_id) {
    warren_rpc_client *client = begin_with_both_ends(_i);
    const warren_call_options options = {.idempotent = true};
    expect_body(warren_call(client, "fail_once", NULL, &options, &error), "true");
}
END_TEST

static long count_dead_letters(void) {
    char name[WARREN_NAME_MAX + sizeof "dead."];
    snprintf(name, sizeof name, "dead.%s", world.service);
    return rig_queue_length(world.node, name);
}

START_TEST(a_one_way_call_runs_and_its_failure_is_kept) {
    warren_rpc_client *client = begin_with_both_ends(_i);
    const warren_call_options options = {.one_way = true};
    expect_body(warren_call(client, "add", json_text("[2,3]"), &options, &error), "");
    expect_body(warren_call(client, "fail", json_text("[\"lost\"]"), &options, &error), "");
    assert_eventually(count_dead_letters() == 1);
    ck_assert_int_eq(tally_count(&world.runs), 1);
}
END_TEST

/* The request is queued by a caller whose reply queue then goes. */
START_TEST(a_failure_that_reaches_no_queue_is_kept_and_can_be_replayed) {
    begin((enum framework)(_i % FRAMEWORK_COUNT), _i / FRAMEWORK_COUNT);
    warren_rpc_server *first = serve(&world.dialect);
    warren_node *caller = rig_node_at(test_admin_url(_i / FRAMEWORK_COUNT), NULL);
    world.calling = rig_process(caller, "calling");
    warren_rpc_client *client = client_in(&world.dialect);
    expect_body(warren_call(client, "echo", NULL, NULL, &error), "{}");
    warren_rpc_server_close(first);
    static const char *const calls[][2] = {{"add", "[2,3]"}, {"fail", "[\"x\"]"}, {"other", "[]"}};
    for (size_t i = 0; i < LENGTH_OF(calls); i++)
        warren_future_release(warren_call_future(client, calls[i][0], json_text(calls[i][1]),
                                                 &(warren_call_options){.idempotent = true},
                                                 &error));
    const warren_call_options brief = {.timeout_ms = 50};
    ck_assert(!warren_call(client, "fail", json_text("[\"late\"]"), &brief, &error));
    const instant expired = clock_after_ms(10);
    const warren_call_options one_way = {.one_way = true};
    expect_body(warren_call(client, "add", json_text("[2,3]"), &one_way, &error), "");
    warren_node_close(caller);
    assert_eventually(clock_now() > expired);

    serve(&world.dialect);
    tally_await(&world.runs, 2);
    assert_eventually(count_dead_letters() == 2);
    assert_eventually(rig_logged("no crêpes") && rig_logged("has no operation \"other\""));
    ck_assert_int_eq(rig_logged("deadline had passed"), 0);
    assert_ok(warren_dead_letters_replay(world.node, world.service, NULL, NULL, &error), &error);
    tally_await(&world.failures, 2);
    assert_eventually(count_dead_letters() == 2);
}
END_TEST

START_TEST(a_one_way_call_creates_celerys_queue) {
    begin(CELERY, _i);
    warren_rpc_client *client = client_in(&world.dialect);
    ck_assert(!warren_call(client, "add", json_text("[2,3]"), NULL, &error));
    assert_error(&error, WARREN_NOT_FOUND, world.service);
    const warren_call_options options = {.one_way = true};
    expect_body(warren_call(client, "add", json_text("[2,3]"), &options, &error), "");
    serve(&world.dialect);
    tally_await(&world.runs, 1);
}
END_TEST

START_TEST(signatures_hold) {
    begin((enum framework)(_i % FRAMEWORK_COUNT), _i / FRAMEWORK_COUNT);
    static const char secret[] = "thirty-two bytes of test secret!";
    const warren_signing_key keys[] = {{"k", secret, sizeof secret}, {0}};
    assert_ok(warren_sign_with(world.serving, keys, NULL, &error) &&
                  warren_sign_with(world.calling, keys, NULL, &error),
              &error);
    serve(&world.dialect);
    warren_rpc_client *client = client_in(&world.dialect);
    expect_body(warren_call(client, "add", json_text("[2, 3]"), NULL, &error), "5");
    ck_assert(!warren_call(client, "fail", json_text("[\"sold_out\"]"), NULL, &error));
    ck_assert_str_eq(error.name, "sold_out");
    world.calling = rig_process(world.node, "stranger");
    ck_assert(!warren_call(client_in(&world.dialect), "add", json_text("[2,3]"), NULL, &error));
    ck_assert_int_eq(error.code, 401);
}
END_TEST

START_TEST(what_cannot_be_sent_is_refused_by_name) {
    warren_rpc_client *client = begin_with_both_ends(_i);
    ck_assert(!warren_call(client, "echo", warren_message_from_bytes("\x89PNG", 4, "image/png"),
                           NULL, &error));
    assert_error(&error, WARREN_INVALID, "image/png");
    ck_assert(!warren_call(client, "echo", warren_message_from_text("\xff"), NULL, &error));
    assert_error(&error, WARREN_INVALID, "not UTF-8");
    ck_assert(!warren_call(client, "echo", json_text("{\"a\":"), NULL, &error));
    assert_error(&error, WARREN_INVALID, "application/json");
    ck_assert(!warren_call(client, NULL, NULL, NULL, &error));
    ck_assert_ptr_nonnull(strstr(error.message, "must name its"));
}
END_TEST

/* ---- Malformed messages, which one end puts in place of its own ---- */

static const struct malformed {
    enum framework framework;
    const char *body;
    const char *cause;
    const char *header; /* With `value`. */
    const char *value;
} bad_requests[] =
    {
        {CELERY, "", "JSON"},
        {CELERY, "[[2,3]", "JSON"},
        {CELERY, "[[2,3]]", "[args, kwargs"},
        {CELERY, "[{},[],{}]", "[args, kwargs"},
        {CELERY, "[[2,3],{},{}]", "header \"task\"", "task", NULL},
        {CELERY, "[[2,3],{},{\"chain\":[7]}]", "chain"},
        {CELERY, "[[2,3],{},{}]", "eta is not an ISO 8601 time", "eta", "tomorrow"},
        {CELERY, "[[2,3],{},{}]", "expires is not", "expires", "2030-01-01T00:00:00.5 CET"},
        {CELERY, "[[2,3],{},{}]", "damaged", "compression", "application/x-gzip"},
        {NEST, "not JSON", "JSON"},
        {NEST, "[2,3]", "\"pattern\""},
        {NEST, "{\"pattern\":null,\"id\":\"1\"}", "no operation \"null\""},
        {NEST, "{\"pattern\":\"add\\u0000\",\"data\":[2,3],\"id\":\"1\"}", "zero byte"},
        {NEST, "{\"pattern\":\"add\",\"id\":\"1\"}", "\"a\" is missing"},
        {NAMEKO, "\xff", "JSON"},
        {NAMEKO, "{\"args\":[2,3]}", "\"kwargs\""},
        {NAMEKO, "{\"args\":{},\"kwargs\":{}}", "\"args\""},
        {NAMEKO, "{}", "application/x-lzma", "compression", "application/x-lzma"},
},
  bad_replies[] = {
      {CELERY, "<html>", "JSON"},
      {CELERY, "5", "\"status\""},
      {CELERY, "{\"status\":\"FAILURE\"}", "FAILURE"},
      {CELERY, "{\"status\":\"FAILURE\",\"result\":{\"exc_message\":\"old form\"}}", "old form"},
      {NEST, "{\"response\":", "JSON"},
      {NEST, "{\"err\":42}", "42"},
      {NAMEKO, "[]", "\"result\""},
      {NAMEKO, "{\"result\":null,\"error\":\"broken\"}", "broken"},
};

static const struct malformed *fault;
static warren_translator *sound_encoder;

static bool encode_badly(warren_translation *translation, warren_error *reason) {
    if (!sound_encoder(translation, reason))
        return false;
    json_decref(translation->body);
    translation->body = NULL;
    warren_message_set_body(translation->message, fault->body, strlen(fault->body), NULL);
    if (fault->value)
        warren_message_set_header(translation->message, fault->header, fault->value);
    else if (fault->header)
        warren_message_remove_header(translation->message, fault->header);
    return true;
}

static void expect_fault(warren_translator **encoder) {
    sound_encoder = *encoder;
    *encoder = encode_badly;
    serve(&world.dialect);
    ck_assert(!warren_call(client_in(&world.dialect), "add", json_text("[2,3]"), NULL, &error));
    assert_error(&error, WARREN_FAILED, fault->cause);
}

START_TEST(a_malformed_request_is_refused_with_the_cause) {
    fault = &bad_requests[_i];
    begin(fault->framework, ON_MEMORY);
    expect_fault(&world.dialect.encode_request);
    ck_assert_int_eq(error.code, 400);
    ck_assert_int_eq(tally_count(&world.runs), 0);
}
END_TEST

START_TEST(a_malformed_reply_fails_the_call) {
    fault = &bad_replies[_i];
    begin(fault->framework, ON_MEMORY);
    expect_fault(&world.dialect.encode_reply);
    ck_assert_int_eq(error.code, 500);
}
END_TEST

START_TEST(celerys_times_are_read_to_the_millisecond_and_never_early) {
    static const struct {
        const char *text;
        int64_t ms;
    } times[] = {
        {"2030-01-01T00:00:00", 1893456000000},
        {"2030-01-01T00:00:00Z", 1893456000000},
        {"2030-01-01T00:00:00.000001+00:00", 1893456000001},
        {"2030-01-01T05:30:00.25+05:30", 1893456000250},
        {"2029-12-31T16:00:00.999999-08:00", 1893456001000},
        {"1970-01-01T00:00:00+00:00", 1}, /* Zero would mean that there is no time. */
    };
    for (size_t i = 0; i < LENGTH_OF(times); i++) {
        warren_translation task = {.message = json_text("[[],{},{}]")};
        warren_message_set_header(task.message, "task", "add");
        warren_message_set_header(task.message, "eta", times[i].text);
        assert_ok(warren_celery_dialect()->decode_request(&task, &error), &error);
        ck_assert_int_eq(task.not_before_ms, times[i].ms);
        json_decref(task.positional);
        json_decref(task.body);
        warren_message_release(task.message);
    }
}
END_TEST

START_TEST(a_celery_task_expires_only_on_demand) {
    begin(CELERY, ON_MEMORY);
    serve(&world.dialect);
    const warren_rpc_client_options options = {.dialect = &world.dialect, .expire_in_queue = _i};
    warren_rpc_client *client =
        warren_rpc_client_open(world.calling, world.service, &options, &error);
    expect_body(warren_call(client, "expires", NULL, NULL, &error), _i ? "true" : "false");
}
END_TEST

Suite *test_suite(void) {
    enum { EVERY_PAIR = FRAMEWORK_COUNT * TRANSPORT_COUNT };
    Suite *suite = suite_create("dialects");
    TCase *tests = test_case(suite, "dialects");
    tcase_add_checked_fixture(tests, NULL, end);
    tcase_add_loop_test(tests, arguments_and_results_cross, 0, EVERY_PAIR);
    tcase_add_loop_test(tests, a_failure_keeps_its_code_name_message_and_details, 0, EVERY_PAIR);
    tcase_add_loop_test(tests, a_retried_call_keeps_its_id, 0, EVERY_PAIR);
    tcase_add_loop_test(tests, a_one_way_call_runs_and_its_failure_is_kept, 0, EVERY_PAIR);
    tcase_add_loop_test(tests, a_failure_that_reaches_no_queue_is_kept_and_can_be_replayed, 0,
                        EVERY_PAIR);
    add_on_both_transports(tests, a_one_way_call_creates_celerys_queue);
    tcase_add_loop_test(tests, signatures_hold, 0, EVERY_PAIR);
    tcase_add_loop_test(tests, what_cannot_be_sent_is_refused_by_name, 0, FRAMEWORK_COUNT);
    tcase_add_loop_test(tests, a_malformed_request_is_refused_with_the_cause, 0,
                        LENGTH_OF(bad_requests));
    tcase_add_loop_test(tests, a_malformed_reply_fails_the_call, 0, LENGTH_OF(bad_replies));
    tcase_add_test(tests, celerys_times_are_read_to_the_millisecond_and_never_early);
    tcase_add_loop_test(tests, a_celery_task_expires_only_on_demand, 0, 2);
    return suite;
}
