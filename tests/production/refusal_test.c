/* A broker that refuses messages: for their size, for a property, or for lack of permission. */
#include "channel/node.h"
#include "core/container.h"
#include "core/message.h"
#include "support/broker.h"
#include "support/numbers.h"
#include "support/shortcuts.h"

#include <stdlib.h>
#include <string.h>

enum { LIMIT = 20000, LARGE = 30000, MEDIUM = 900, OTHERS = 100, WINDOW_PARTS = 5 };

#define BOTH_SIZES "30000 bytes; the broker's max_message_size is 20000"

/* A loop test's index picks one. Dead letters on a quorum queue are read in another way. */
static const char *const vhosts[] = {"%2F", "quorum"};

static struct broker *broker;

static void open_broker(void) {
    broker = broker_open(&(struct broker_options){
        .config = (const char *const[]){"max_message_size = 20000", NULL},
        .quorum_vhosts = (const char *[]){"quorum", NULL},
        .definitions =
            "{\"users\": [{\"name\": \"mute\", \"password\": \"mute\", \"tags\": \"\"}],"
            " \"permissions\": [{\"user\": \"mute\", \"vhost\": \"/\", \"configure\": \".*\","
            " \"read\": \".*\", \"write\": \"^(?!amq)\"},"
            " {\"user\": \"mute\", \"vhost\": \"quorum\", \"configure\": \".*\","
            " \"read\": \".*\", \"write\": \"^(?!amq)\"}]}",
    });
}

static void close_broker(void) {
    broker_close(broker);
}

static warren_node *open_node(bool separate_publishing) {
    return rig_node_at(broker_url(broker, 1),
                       &(warren_node_options){.separate_publishing = separate_publishing});
}

static warren_message *body_of(size_t size) {
    warren_message *message = message_new(size);
    for (size_t i = 0; i < size; i++)
        message->body[i] = (char)('a' + i % 23);
    return message;
}

/* ---- Publishing ---- */

START_TEST(only_the_oversized_publication_fails_and_no_other_is_repeated) {
    warren_node *node = open_node(false);
    warren_subscriber *subscriber = numbers_puller(node, "n", NULL);
    warren_publisher *publisher =
        numbers_publisher(node, "n", &(warren_publisher_options){.packed = _i});
    warren_future *futures[OTHERS + 1];
    for (int i = 0; i <= OTHERS; i++)
        futures[i] = warren_publish_future(
            publisher, NULL, body_of(i == OTHERS / 2 ? LARGE : MEDIUM + (size_t)i), NULL, NULL);
    warren_error error = {0};
    for (int i = 0; i <= OTHERS; i++) {
        const bool is_confirmed = warren_future_wait(futures[i], PATIENCE_MS, &error);
        warren_future_release(futures[i]);
        if (i == OTHERS / 2) {
            assert_error(&error, WARREN_TOO_LARGE, BOTH_SIZES);
            continue;
        }
        assert_ok(is_confirmed, &error);
        warren_delivery *delivery = warren_pull(subscriber, PATIENCE_MS, &error);
        assert_ok(delivery, &error);
        ck_assert_uint_eq(warren_message_size(warren_delivery_message(delivery)),
                          MEDIUM + (size_t)i);
        warren_ack(delivery);
    }
    warren_node_close(node);
}

START_TEST(a_body_of_exactly_the_limit_is_sent_after_one_byte_more_was_not) {
    warren_node *node = open_node(false);
    warren_publisher *publisher = numbers_publisher(node, "n", NULL);
    warren_error error = {0};
    for (int round = 0; round < 2; round++) {
        warren_publish(publisher, NULL, body_of(LIMIT + 1), NULL, NULL);
        ck_assert(!warren_publisher_flush(publisher, &error));
        assert_error(&error, WARREN_TOO_LARGE, "20001 bytes");
        warren_publish(publisher, NULL, body_of(LIMIT), NULL, NULL);
        assert_ok(warren_publisher_flush(publisher, &error), &error);
    }
    warren_node_close(node);
}

/* ---- Replies ---- */

static struct tally runs;

static void reply_large(warren_request *request, void *state) {
    tally_add(&runs);
    warren_reply(request, body_of(LARGE));
}

static void reply_medium(warren_request *request, void *state) {
    tally_add(&runs);
    warren_reply(request, body_of(MEDIUM));
}

static void reply_in_parts(warren_request *request, void *state) {
    tally_add(&runs);
    for (int i = 1; i <= WINDOW_PARTS; i++)
        warren_reply_part(request, body_of(i == 4 ? LARGE : i == 2 ? LIMIT : 1), PATIENCE_MS, NULL);
    warren_reply(request, NULL);
}

static void reply_with_bad_property(warren_request *request, void *state) {
    warren_message *reply = body_of(1);
    message_set_text(reply, PROPERTY_EXPIRATION, "soon");
    tally_add(&runs);
    warren_reply(request, reply);
}

static const warren_operation operations[] = {
    {.name = "large", .handler = reply_large},
    {.name = "medium", .handler = reply_medium},
    {.name = "parts", .handler = reply_in_parts, .streams = true},
    {.name = "bad", .handler = reply_with_bad_property},
    {0},
};

/* Bit 0 of `variant` gives the worker a second connection, and bit 1 makes the caller pack. */
enum { VARIANTS = 4 };

struct pair {
    warren_node *worker;
    warren_node *caller;
    warren_rpc_client *client;
};

static struct pair open_pair(int variant) {
    struct pair pair = {open_node(variant & 1), open_node(false)};
    warren_error error = {0};
    assert_ok(warren_rpc_server_open(warren_basic(pair.worker), "s", operations,
                                     &(warren_rpc_server_options){.dispatch.remembered_ids = 1000},
                                     &error),
              &error);
    pair.client =
        warren_rpc_client_open(warren_basic(pair.caller), "s",
                               &(warren_rpc_client_options){.packed = variant & 2}, &error);
    assert_ok(pair.client, &error);
    return pair;
}

static void close_pair(const struct pair *pair) {
    warren_node_close(pair->worker);
    ck_assert_int_eq(rig_queue_length(pair->caller, "rpc.s"), 0);
    warren_node_close(pair->caller);
}

struct calls {
    warren_rpc_client *client;
    const char *odd_one;
    struct outcome outcomes[OTHERS + 1];
};

/* On the I/O thread, so that they leave together. */
static void start_calls(void *argument) {
    struct calls *calls = argument;
    for (int i = 0; i <= OTHERS; i++)
        call_into(calls->client, i == OTHERS / 2 ? calls->odd_one : "medium", &calls->outcomes[i]);
}

static void call_among_others(const struct pair *pair, const char *operation, const char *words) {
    static struct calls calls;
    calls = (struct calls){pair->client, operation};
    loop_call(&pair->caller->loop, start_calls, &calls);
    for (int i = 0; i <= OTHERS; i++) {
        tally_await(&calls.outcomes[i].done, 1);
        if (i == OTHERS / 2)
            assert_error(&calls.outcomes[i].error, WARREN_FAILED, words);
        else
            assert_ok(calls.outcomes[i].error.kind == WARREN_OK, &calls.outcomes[i].error);
    }
}

START_TEST(an_oversized_reply_fails_its_call_and_no_handler_runs_twice) {
    const struct pair pair = open_pair(_i);
    call_among_others(&pair, "large", BOTH_SIZES);
    call_among_others(&pair, "large", BOTH_SIZES);
    ck_assert_int_eq(tally_count(&runs), 2L * (OTHERS + 1));
    ck_assert_int_eq(rig_logged("stopped consuming"), 0);
    ck_assert_int_le(rig_queue_length(pair.caller, "dead.s"), 0);
    close_pair(&pair);
}

static void reply_at_limit(warren_request *request, void *state) {
    warren_reply(request, body_of(LIMIT));
}

/* The reply needs a sending channel, beside those of the listener and the control queue. */
START_TEST(a_worker_at_its_limit_of_channels_still_sends_a_large_reply) {
    static const warren_operation only[] = {{.name = "ask", .handler = reply_at_limit}, {0}};
    char url[NAME_SIZE];
    text_format(url, sizeof url, "%s?channel_max=3", broker_url(broker, 1));
    const struct pair pair = {rig_node_at(url, NULL), open_node(false)};
    rig_server(warren_basic(pair.worker), "s", only, NULL);
    warren_error error = {0};
    warren_message *reply =
        warren_call(rig_client(warren_basic(pair.caller), "s"), "ask", NULL, NULL, &error);
    assert_ok(reply, &error);
    ck_assert_uint_eq(warren_message_size(reply), LIMIT);
    warren_message_release(reply);
    close_pair(&pair);
}

START_TEST(an_oversized_request_fails_alone) {
    const struct pair pair = open_pair(0);
    struct outcome before = {0};
    call_into(pair.client, "medium", &before);
    warren_error error = {0};
    ck_assert(!warren_call(pair.client, "medium", body_of(LARGE), NULL, &error));
    assert_error(&error, WARREN_TOO_LARGE, BOTH_SIZES);
    tally_await(&before.done, 1);
    assert_ok(before.error.kind == WARREN_OK, &before.error);
    close_pair(&pair);
}

START_TEST(a_duplicate_gets_the_same_failure_from_the_stored_reply) {
    const struct pair pair = open_pair(0);
    for (int i = 0; i < 2; i++) {
        warren_message *request = body_of(1);
        warren_message_set_id(request, "same");
        warren_error error = {0};
        ck_assert(!warren_call(pair.client, "large", request, NULL, &error));
        assert_error(&error, WARREN_FAILED, BOTH_SIZES);
    }
    ck_assert_int_eq(tally_count(&runs), 1);
    close_pair(&pair);
}

START_TEST(a_stream_ends_at_its_oversized_part) {
    const struct pair pair = open_pair(_i);
    warren_error error = {0};
    warren_answers *answers = warren_call_stream(pair.client, "parts", NULL, NULL, &error);
    for (int i = 1; i < 4; i++) {
        warren_message *part = warren_answers_next(answers, &error);
        assert_ok(part, &error);
        ck_assert_uint_eq(warren_message_size(part), i == 2 ? LIMIT : 1);
        warren_message_release(part);
    }
    ck_assert(!warren_answers_next(answers, &error));
    assert_error(&error, WARREN_FAILED, BOTH_SIZES);
    warren_answers_close(answers);
    ck_assert_int_eq(tally_count(&runs), 1);
    close_pair(&pair);
}

START_TEST(a_call_to_every_worker_gets_the_failure) {
    const struct pair pair = open_pair(_i);
    warren_error error = {0};
    warren_answers *answers =
        warren_call_all(pair.client, "large", NULL, &(warren_call_all_options){.count = 1}, &error);
    warren_message *answer = warren_answers_next(answers, &error);
    assert_ok(answer, &error);
    ck_assert_ptr_nonnull(strstr(answer->body, BOTH_SIZES));
    warren_message_release(answer);
    warren_answers_close(answers);
    ck_assert_int_eq(rig_logged("stopped consuming"), 0);
    close_pair(&pair);
}

/* ---- Dead letters ---- */

struct letters {
    size_t size;
    char body[LARGE];
    char topic[NAME_SIZE];
    char reason[WARREN_ERROR_MESSAGE_SIZE];
};

static bool collect(const warren_dead_letter *letter, void *state) {
    struct letters *letters = state;
    ck_assert_uint_le(letters->size + letter->message->size, LARGE);
    memcpy(letters->body + letters->size, letter->message->body, letter->message->size);
    letters->size += letter->message->size;
    text_format(letters->topic, sizeof letters->topic, "%s", letter->topic);
    text_format(letters->reason, sizeof letters->reason, "%s", letter->reason);
    return true;
}

static const struct letters *await_letters(warren_node *node, long count) {
    static struct letters letters;
    assert_eventually(rig_queue_length(node, "dead.s") == count);
    warren_error error = {0};
    assert_ok(warren_dead_letters_list(node, "s", collect,
                                       &(warren_dead_letter_options){.state = &letters}, &error),
              &error);
    return &letters;
}

START_TEST(a_reply_with_a_bad_property_ends_in_the_dead_letters_with_that_cause) {
    const struct pair pair = open_pair(_i);
    call_among_others(&pair, "bad", "invalid expiration 'soon'");
    ck_assert_ptr_nonnull(strstr(await_letters(pair.caller, 1)->reason, "invalid expiration"));
    ck_assert_int_le(tally_count(&runs), 2L * (OTHERS + 1));
    close_pair(&pair);
}

START_TEST(a_request_that_its_worker_may_not_answer_ends_in_the_dead_letters_with_that_cause) {
    warren_node *worker = rig_node_at(broker_vhost_url(broker, "mute:mute", vhosts[_i]),
                                      &(warren_node_options){.separate_publishing = _i});
    warren_node *caller = rig_node_at(broker_vhost_url(broker, NULL, vhosts[_i]), NULL);
    rig_server(warren_basic(worker), "s", operations, NULL);
    static struct outcome outcome;
    call_into(rig_client(warren_basic(caller), "s"), "medium", &outcome);
    const struct letters *letters = await_letters(caller, 1);
    ck_assert_ptr_nonnull(strstr(letters->reason, "the reply cannot be sent: ACCESS_REFUSED"));
    ck_assert_ptr_nonnull(strstr(letters->topic, "rpc.s"));
    ck_assert_int_le(tally_count(&runs), 2);
    close_pair(&(struct pair){worker, caller});
}

static void retry_it(warren_delivery *delivery, void *state) {
    tally_add(&runs);
    warren_retry(delivery, "not now");
}

static void set_limit(const char *limit) {
    char code[WARREN_ERROR_MESSAGE_SIZE];
    text_format(code, sizeof code,
                "application:set_env(rabbit, max_message_size, %s), "
                "persistent_term:put(max_message_size, %s).",
                limit, limit);
    broker_ctl(broker, 1, "eval", code, NULL);
}

START_TEST(a_message_that_is_over_a_lowered_limit_is_kept_in_pieces) {
    warren_node *node = rig_node_at(broker_vhost_url(broker, NULL, vhosts[_i]), NULL);
    warren_queue *queue = plain_queue(node, "s", NULL);
    warren_publisher *publisher =
        numbers_publisher(node, NULL, &(warren_publisher_options){.queue = queue});
    warren_message *message = body_of(LIMIT);
    warren_error error = {0};
    warren_publish(publisher, NULL, warren_message_ref(message), NULL, NULL);
    assert_ok(warren_publisher_flush(publisher, &error), &error);
    set_limit("3000");

    warren_node *worker = rig_node_at(broker_vhost_url(broker, NULL, vhosts[_i]), NULL);
    subscribe_with(worker, NULL, retry_it, &(warren_subscriber_options){.queue_name = "s"});
    const struct letters *letters = await_letters(node, 7);
    set_limit("20000");
    ck_assert_uint_eq(letters->size, LIMIT);
    ck_assert_mem_eq(letters->body, message->body, LIMIT);
    ck_assert_ptr_nonnull(strstr(letters->reason, "not now; it is too large to be retried (piece 7 "
                                                  "of 7: the body has 20000 bytes"));
    warren_node_close(worker);
    ck_assert_uint_eq(stats_of(queue).messages, 0);
    ck_assert_int_eq(tally_count(&runs), 1);
    warren_message_release(message);
    warren_node_close(node);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("refusal");
    TCase *tests = test_case(suite, "refusals");
    tcase_add_unchecked_fixture(tests, open_broker, close_broker);
    tcase_add_loop_test(tests, only_the_oversized_publication_fails_and_no_other_is_repeated, 0, 2);
    tcase_add_test(tests, a_body_of_exactly_the_limit_is_sent_after_one_byte_more_was_not);
    tcase_add_loop_test(tests, an_oversized_reply_fails_its_call_and_no_handler_runs_twice, 0,
                        VARIANTS);
    tcase_add_test(tests, a_worker_at_its_limit_of_channels_still_sends_a_large_reply);
    tcase_add_test(tests, an_oversized_request_fails_alone);
    tcase_add_test(tests, a_duplicate_gets_the_same_failure_from_the_stored_reply);
    tcase_add_loop_test(tests, a_stream_ends_at_its_oversized_part, 0, 2);
    tcase_add_loop_test(tests, a_call_to_every_worker_gets_the_failure, 0, 2);
    tcase_add_loop_test(tests, a_reply_with_a_bad_property_ends_in_the_dead_letters_with_that_cause,
                        0, 2); /* The broker does not look into packs. */
    tcase_add_loop_test(
        tests, a_request_that_its_worker_may_not_answer_ends_in_the_dead_letters_with_that_cause, 0,
        2);
    tcase_add_loop_test(tests, a_message_that_is_over_a_lowered_limit_is_kept_in_pieces, 0,
                        LENGTH_OF(vhosts));
    return suite;
}
