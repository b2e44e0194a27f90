/* Compressed requests and replies, on both transports. */
#include "bodies/samples.h"

#include <stdio.h>

static warren_error error;
static warren_node *node;
static warren_process *worker;
static struct tally runs;

static void echo(warren_request *request, void *state) {
    ck_assert_int_eq(warren_param_integer(request, "n"), 7);
    warren_reply(request, warren_message_from_body(warren_request_message(request)));
}

static void stream(warren_request *request, void *state) {
    ck_assert(warren_reply_part(request, compressed(ORDER), PATIENCE_MS, NULL));
    warren_reply(request, compressed(""));
}

static void bomb(warren_request *request, void *state) {
    warren_reply(request, gzip_of_letters(SMALL_LIMIT + 1));
}

static void busy_once(warren_request *request, void *state) {
    if (tally_add(&runs) == 1)
        warren_reply_failure(request, 503, NULL, NULL, "busy");
    else
        warren_reply_failure(request, 404, "no_stock", NULL, "sold out");
}

static void tell_if_gzip(warren_request *request, void *state) {
    warren_reply_json(request, json_boolean(reads_as_gzip(warren_request_message(request))));
}

static const warren_operation operations[] = {
    {"echo", "customer:string n:integer", echo},
    {"stream", NULL, stream, .streams = true},
    {"bomb", NULL, bomb},
    {"busy", NULL, busy_once},
    {"is_gzip", NULL, tell_if_gzip},
    {0},
};

static warren_rpc_client *open_both(int transport, const warren_rpc_server_options *options) {
    const warren_dialect *dialect = options ? options->dialect : NULL;
    const warren_operation *offered = operations;
    const warren_operation without_streams[] = {operations[0], operations[2], {0}};
    char service[WARREN_NAME_MAX];
    snprintf(service, sizeof service, "%s.shop", test_space());
    node = rig_node(transport, &(warren_node_options){.max_body_size = SMALL_LIMIT});
    worker = signing_process(node, "worker");
    assert_ok(warren_rpc_server_open(worker, service, dialect ? without_streams : offered, options,
                                     &error),
              &error);
    warren_rpc_client *client =
        warren_rpc_client_open(signing_process(node, "caller"), service,
                               &(warren_rpc_client_options){.dialect = dialect}, &error);
    assert_ok(client, &error);
    return client;
}

/* Takes `reply`. */
static void assert_replied_order(warren_message *reply) {
    assert_ok(reply, &error);
    assert_is_order(reply);
    warren_message_release(reply);
}

static void assert_fails(warren_message *reply, int code, const char *words) {
    ck_assert_ptr_null(reply);
    assert_error(&error, WARREN_FAILED, words);
    ck_assert_int_eq(error.code, code);
}

START_TEST(requests_and_every_kind_of_reply_read_as_plain) {
    warren_rpc_client *client =
        open_both(_i, &(warren_rpc_server_options){.dispatch.remembered_ids = 4});
    for (int i = 0; i < 2; i++) {
        warren_message *request = compressed(ORDER);
        warren_message_set_id(request, "the same");
        assert_replied_order(warren_call(client, "echo", request, NULL, &error));
    }
    warren_answers *answers =
        warren_call_all(client, "echo", compressed(ORDER),
                        &(warren_call_all_options){.count = 1, .timeout_ms = PATIENCE_MS}, &error);
    assert_replied_order(warren_answers_next(answers, &error));
    warren_answers_close(answers);
    answers = warren_call_stream(client, "stream", NULL, NULL, &error);
    assert_replied_order(warren_answers_next(answers, &error));
    ck_assert_ptr_null(warren_answers_next(answers, &error));
    ck_assert_int_eq(error.kind, WARREN_OK);
    warren_answers_close(answers);
    warren_node_close(node);
}
END_TEST

static void assert_bad_bodies_fail(warren_rpc_client *client) {
    assert_fails(warren_call(client, "echo", gzip_of_letters(SMALL_LIMIT + 1), NULL, &error), 413,
                 "inflates to more than the limit");
    assert_fails(warren_call(client, "echo", labelled("\x1f\x8b", 2, "gzip"), NULL, &error), 400,
                 "gzip body is truncated");
    assert_fails(warren_call(client, "bomb", NULL, NULL, &error), 500,
                 "inflates to more than the limit");
    ck_assert_str_eq(error.name, "bad_reply");
    assert_replied_order(warren_call(client, "echo", compressed(ORDER), NULL, &error));
}

START_TEST(a_bad_body_fails_only_its_call) {
    assert_bad_bodies_fail(open_both(_i, NULL));
    warren_node_close(node);
}
END_TEST

static bool compress_all(const warren_envelope *envelope, void *state, warren_error *refusal) {
    return warren_message_compress(envelope->message, "deflate");
}

START_TEST(a_compressed_failure_is_read_and_retried) {
    warren_rpc_client *client = open_both(_i, NULL);
    assert_ok(warren_intercept(worker, WARREN_OUTBOUND, compress_all, NULL, &error), &error);
    const warren_call_options options = {.idempotent = true, .retry_delay_ms = 1};
    assert_fails(warren_call(client, "busy", NULL, &options, &error), 404, "sold out");
    ck_assert_int_eq(tally_count(&runs), 2);
    warren_node_close(node);
}
END_TEST

START_TEST(a_server_can_keep_requests_compressed_on_each_of_its_queues) {
    warren_rpc_client *clients[] = {
        open_both(_i, &(warren_rpc_server_options){.dispatch.keep_compressed = true}), NULL};
    clients[1] = rig_client(signing_process(node, "other"), warren_process_id(worker));
    for (int i = 0; i < 2; i++) {
        warren_message *reply = warren_call(clients[i], "is_gzip", compressed(ORDER), NULL, &error);
        assert_ok(reply, &error);
        ck_assert_str_eq(warren_message_data(reply), "true");
        warren_message_release(reply);
    }
    warren_node_close(node);
}
END_TEST

static bool read_body(warren_translation *translation, warren_error *refusal) {
    ck_assert(!reads_as_gzip(translation->message));
    return tally_add(&runs);
}

static bool read_request_again(warren_translation *reply, warren_error *refusal) {
    ck_assert(reply->is_failure || !reads_as_gzip(reply->request));
    return true;
}

START_TEST(a_dialect_reads_plain_bodies) {
    const warren_dialect dialect = {.name = "reader",
                                    .decode_request = read_body,
                                    .encode_reply = read_request_again,
                                    .decode_reply = read_body};
    assert_bad_bodies_fail(open_both(_i, &(warren_rpc_server_options){.dialect = &dialect}));
    ck_assert_int_eq(tally_count(&runs), 5);
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("compressed_call");
    TCase *tests = test_case(suite, "calls");
    add_on_both_transports(tests, requests_and_every_kind_of_reply_read_as_plain);
    add_on_both_transports(tests, a_bad_body_fails_only_its_call);
    add_on_both_transports(tests, a_compressed_failure_is_read_and_retried);
    add_on_both_transports(tests, a_server_can_keep_requests_compressed_on_each_of_its_queues);
    add_on_both_transports(tests, a_dialect_reads_plain_bodies);
    return suite;
}
