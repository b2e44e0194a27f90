/* What a transaction sends through the outbox, and how it arrives. */
#include "core/container.h"
#include "core/text.h"
#include "database/store.h"

#include <string.h>
#include <time.h>

static warren_error error;
static warren_node *node;
static warren_process *process;
static struct store store;
static warren_database *database;
static warren_subscriber *reader;
static warren_delivery *delivery;

static void open_all(int engine) {
    node = rig_node(ON_RABBITMQ, NULL);
    process = rig_process(node, "shop");
    store = store_open(engine);
    database = store_attach(store, process, NULL);
    reader = warren_subscriber_open(process, "#", NULL, NULL, &error);
    assert_ok(reader, &error);
}

static void close_all(void) {
    if (delivery)
        warren_ack(delivery);
    warren_node_close(node);
    store_close(store);
}

/* Borrowed until the next call. */
static warren_message *next_from(warren_subscriber *subscriber) {
    if (delivery)
        warren_ack(delivery);
    delivery = warren_pull(subscriber, PATIENCE_MS, &error);
    assert_ok(delivery, &error);
    return warren_delivery_message(delivery);
}

static const char *next_body(void) {
    return warren_message_data(next_from(reader));
}

static void publish(const char *text) {
    assert_ok(warren_outbox_publish(database, "note", warren_message_from_text(text), NULL, &error),
              &error);
}

static void await_empty_outbox(void) {
    assert_eventually(store_integer(store, "SELECT count(*) FROM warren_outbox") == 0);
}

START_TEST(a_message_leaves_if_and_only_if_its_transaction_commits) {
    open_all(_i);
    store_run(store, "BEGIN");
    publish("rolled back");
    store_run(store, "ROLLBACK; BEGIN");
    publish("first");
    store_run(store, "SAVEPOINT part");
    publish("undone");
    store_run(store, "ROLLBACK TO part");
    publish("second");
    ck_assert_ptr_null(warren_pull(reader, GLANCE_MS, &error));
    store_run(store, "COMMIT");
    publish("alone");
    for (const char *const *body = (const char *[]){"first", "second", "alone", NULL}; *body;
         body++) {
        const char *arrived = next_body();
        ck_assert_str_eq(arrived, *body);
    }
    await_empty_outbox();
    close_all();
}
END_TEST

START_TEST(it_has_its_conversation_and_is_persistent) {
    static const char trace[] = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    open_all(_i);
    warren_conversation *conversation = warren_conversation_new(
        &(warren_conversation_options){.id = "order-7",
                                       .actor = "Åse",
                                       .roles = (const char *[]){"clerk", NULL},
                                       .traceparent = trace},
        &error);
    assert_ok(
        warren_outbox_publish_json(database, "ordre.sendt.æ", json_pack("{s:s}", "to", "Tromsø"),
                                   &(warren_outbox_options){.conversation = conversation}, &error),
        &error);
    warren_conversation_release(conversation);
    warren_message *message = next_from(reader);
    conversation = warren_delivery_conversation(delivery);
    ck_assert_str_eq(warren_delivery_topic(delivery), "ordre.sendt.æ");
    ck_assert_str_eq(warren_message_data(message), "{\"to\":\"Tromsø\"}");
    ck_assert_str_eq(warren_message_content_type(message), "application/json");
    ck_assert_str_eq(warren_conversation_id(conversation), "order-7");
    ck_assert_str_eq(warren_conversation_actor(conversation), "Åse");
    ck_assert(warren_conversation_has_role(conversation, "clerk"));
    ck_assert_str_eq(warren_conversation_traceparent(conversation), trace);
    ck_assert_str_eq(warren_conversation_sender(conversation), warren_process_id(process));
    ck_assert_uint_eq(strlen(warren_message_id(message)), 32);
    int64_t mode = 0;
    ck_assert(warren_message_property_integer(message, WARREN_PROPERTY_DELIVERY_MODE, &mode));
    ck_assert_int_eq(mode, 2);
    close_all();
}
END_TEST

START_TEST(bytes_properties_and_headers_arrive_as_they_were_given) {
    static const char bytes[] = "\0\xff');DROP TABLE warren_outbox;--\\x";
    static const char nested[] = "{\"a\":[1,true,{\"$bytes\":\"00ff\"}],\"t\":{\"$timestamp\":17}}";
    open_all(_i);
    warren_message *sent = warren_message_from_bytes(bytes, sizeof bytes, NULL);
    warren_message_set_property_bytes(sent, WARREN_PROPERTY_CORRELATION_ID, bytes, 3);
    warren_message_set_property_bytes(sent, WARREN_PROPERTY_MESSAGE_ID, bytes + 1, 4);
    warren_message_set_property_integer(sent, WARREN_PROPERTY_PRIORITY, 7);
    warren_message_set_header_json(sent, "it's", json_loads(nested, 0, NULL));
    warren_message_set_header_real(sent, "real", 0.1);
    assert_ok(warren_outbox_publish(database, "'); --", sent, NULL, &error), &error);

    const warren_message *message = next_from(reader);
    ck_assert_str_eq(warren_delivery_topic(delivery), "'); --");
    ck_assert_uint_eq(warren_message_size(message), sizeof bytes);
    ck_assert_mem_eq(warren_message_data(message), bytes, sizeof bytes);
    ck_assert_ptr_null(warren_message_content_type(message));
    json_t *got = json_pack("[o,o]", warren_message_properties(message),
                            warren_message_header_json(message, "it's"));
    json_t *expected = json_pack("[{s:i,s:i,s:{s:s},s:{s:s}},o]", "delivery_mode", 2, "priority", 7,
                                 "correlation_id", "$bytes", "00ff27", "message_id", "$bytes",
                                 "ff27293b", json_loads(nested, 0, NULL));
    ck_assert_msg(json_equal(got, expected), "%s", json_dumps(got, 0));
    double real = 0;
    ck_assert(warren_message_header_real(message, "real", &real) && real == 0.1);
    json_decref(got);
    json_decref(expected);
    close_all();
}
END_TEST

START_TEST(a_compressed_body_is_stored_and_sent_compressed) {
    static char text[10000];
    memset(text, 'a', sizeof text - 1);
    open_all(_i);
    warren_message *sent = warren_message_from_text(text);
    warren_message_compress(sent, "gzip");
    store_run(store, "BEGIN");
    assert_ok(warren_outbox_publish(database, "note", sent, NULL, &error), &error);
    ck_assert_int_lt(store_integer(store, "SELECT length(body_bytes) FROM warren_outbox"), 100);
    store_run(store, "COMMIT");
    ck_assert(strcmp(next_body(), text) == 0);
    close_all();
}
END_TEST

START_TEST(a_forwarded_message_gets_a_new_id_and_a_given_id_is_kept) {
    open_all(_i);
    warren_message *sent = warren_message_from_text("note");
    warren_message_set_id(sent, "mine");
    warren_message_set_header(sent, "colour", "red");
    assert_ok(warren_outbox_publish(database, "first", sent, NULL, &error), &error);
    warren_message *message = next_from(reader);
    ck_assert_str_eq(warren_message_id(message), "mine");
    assert_ok(warren_outbox_publish(database, "second", warren_message_ref(message), NULL, &error),
              &error);
    message = next_from(reader);
    ck_assert_str_ne(warren_message_id(message), "mine");
    ck_assert_str_eq(warren_message_header(message, "colour"), "red");
    close_all();
}
END_TEST

START_TEST(an_event_has_its_type_origin_and_time) {
    open_all(_i);
    warren_subscriber *events = warren_event_subscriber_open(
        process, &(warren_event_filter){.type = "order"}, NULL, NULL, &error);
    assert_ok(warren_outbox_emit_json(database, "order.placed", json_integer(1), NULL, &error),
              &error);
    assert_ok(warren_outbox_emit_json(
                  database, "order.paid", json_integer(2),
                  &(warren_outbox_options){.sub_type = "card", .origin = "", .origin_type = "till"},
                  &error),
              &error);
    next_from(events);
    ck_assert_str_eq(warren_event_type(delivery), "order.placed");
    ck_assert_str_eq(warren_event_origin(delivery), "shop");
    ck_assert_int_gt(warren_event_time_seconds(delivery), time(NULL) - 600);
    ck_assert_str_ne(warren_event_id(delivery), "");
    next_from(events);
    ck_assert_str_eq(warren_event_sub_type(delivery), "card");
    ck_assert_str_eq(warren_event_origin(delivery), "");
    ck_assert_str_eq(warren_event_origin_type(delivery), "till");
    close_all();
}
END_TEST

static void add_count(warren_request *request, void *tally) {
    for (int64_t i = 0; i < warren_param_integer(request, "count"); i++)
        tally_add(tally);
    warren_reply(request, NULL);
}

START_TEST(a_request_waits_for_a_worker_in_either_dialect) {
    static struct tally added;
    const warren_operation operations[] = {{"add", "count:integer", add_count}, {0}};
    open_all(_i);
    warren_rpc_server_close(rig_server(process, "stock", operations, &added));
    assert_ok(warren_outbox_send_json(database, "stock", "add", json_pack("{s:i}", "count", 2),
                                      NULL, &error),
              &error);
    await_empty_outbox();
    rig_server(process, "stock", operations, &added);
    tally_await(&added, 2);

    char queue[NAME_SIZE];
    text_format(queue, sizeof queue, "%s.celery", test_space());
    assert_ok(warren_rpc_server_open(
                  process, queue, operations,
                  &(warren_rpc_server_options){.state = &added, .dialect = warren_celery_dialect()},
                  &error),
              &error);
    assert_ok(warren_outbox_send_json(database, queue, "add", json_pack("[i]", 3),
                                      &(warren_outbox_options){.dialect = warren_celery_dialect()},
                                      &error),
              &error);
    tally_await(&added, 5);
    close_all();
}
END_TEST

START_TEST(a_celery_task_has_the_rows_id_as_its_own) {
    char name[NAME_SIZE];
    open_all(_i);
    text_format(name, sizeof name, "%s.celery", test_space());
    assert_ok(warren_outbox_send(database, name, "add", NULL,
                                 &(warren_outbox_options){.dialect = warren_celery_dialect()},
                                 &error),
              &error);
    await_empty_outbox();
    const warren_queue *queue = warren_queue_open(node, WARREN_FOREIGN_QUEUE, name, NULL, &error);
    const warren_message *task = next_from(warren_subscriber_open(
        process, NULL, NULL, &(warren_subscriber_options){.queue = queue}, &error));
    ck_assert_str_eq(warren_message_header(task, "id"), warren_message_id(task));
    close_all();
}
END_TEST

START_TEST(a_message_goes_to_a_queue_or_through_another_exchange) {
    open_all(_i);
    assert_ok(warren_outbox_publish_json(database, NULL, json_integer(1),
                                         &(warren_outbox_options){.queue_name = "jobs"}, &error),
              &error);
    await_empty_outbox();
    warren_exchange *exchange = warren_exchange_open(node, WARREN_POINT, "other", &error);
    warren_queue *queue = warren_queue_open(node, WARREN_PLAIN_QUEUE, "jobs", NULL, &error);
    warren_subscriber *jobs = warren_subscriber_open(
        process, "#", NULL, &(warren_subscriber_options){.queue = queue, .exchange = exchange},
        &error);
    assert_ok(warren_outbox_publish_json(database, NULL, json_integer(2),
                                         &(warren_outbox_options){.queue = queue}, &error),
              &error);
    await_empty_outbox();
    assert_ok(warren_outbox_publish_json(database, "job", json_integer(3),
                                         &(warren_outbox_options){.exchange = exchange}, &error),
              &error);
    for (json_int_t expected = 1; expected <= 3; expected++) {
        const json_t *value = warren_message_json(next_from(jobs), NULL);
        ck_assert_int_eq(json_integer_value(value), expected);
    }
    close_all();
}
END_TEST

START_TEST(a_delayed_message_waits_at_the_broker) {
    open_all(_i);
    assert_ok(warren_outbox_publish(database, "note", warren_message_from_text("later"),
                                    &(warren_outbox_options){.delay_ms = 600000}, &error),
              &error);
    assert_ok(warren_outbox_publish(database, "note", warren_message_from_text("overdue"),
                                    &(warren_outbox_options){.deliver_at_ms = 1}, &error),
              &error);
    const char *body = next_body();
    ck_assert_str_eq(body, "overdue");
    await_empty_outbox();
    ck_assert_ptr_null(warren_pull(reader, GLANCE_MS, &error));
    close_all();
}
END_TEST

START_TEST(the_relay_signs_as_its_process_does) {
    open_all(_i);
    const warren_signing_key keys[] = {{"one", "0123456789abcdef0123456789abcdef"}, {0}};
    assert_ok(warren_sign_with(process, keys, NULL, &error), &error);
    publish("signed");
    ck_assert_ptr_nonnull(warren_message_header(next_from(reader), "signature"));
    close_all();
}
END_TEST

START_TEST(what_could_never_be_sent_is_refused_and_adds_no_row) {
    static char long_topic[WARREN_NAME_MAX + 2];
    memset(long_topic, 'a', sizeof long_topic - 1);
    const struct {
        const char *topic;
        warren_outbox_options options;
        warren_error_kind kind;
        const char *words;
    } cases[] = {
        {NULL, {0}, WARREN_INVALID, "the topic is NULL"},
        {long_topic, {0}, WARREN_TOO_LARGE, "the topic has 256 bytes"},
        {"\xff", {0}, WARREN_INVALID, "the topic is not UTF-8"},
        {"a", {.queue_name = "jobs"}, WARREN_INVALID, "no topic"},
        {"a", {.sub_type = "b"}, WARREN_INVALID, "cannot have the option sub_type"},
        {"a", {.delay_ms = UINT64_MAX}, WARREN_TOO_LARGE, "366 days"},
        {"a", {.delay_ms = 1, .deliver_at_ms = 1}, WARREN_INVALID, "not both"},
        {"a", {.reserved = {1}}, WARREN_INVALID, "does not know"},
    };
    open_all(_i);
    store_run(store, "BEGIN");
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        ck_assert(
            !warren_outbox_publish(database, cases[i].topic, NULL, &cases[i].options, &error));
        ck_assert_msg(test_error_is(&error, cases[i].kind, cases[i].words), "%s", error.message);
    }
    ck_assert(!warren_outbox_publish_json(database, "a", NULL, NULL, &error));
    ck_assert_int_eq(error.kind, WARREN_INVALID);
    ck_assert(!warren_outbox_send(database, "stock", NULL, NULL, NULL, &error));
    assert_error(&error, WARREN_INVALID, "operation");
    ck_assert(!warren_outbox_send(database, "stock", "add", NULL,
                                  &(warren_outbox_options){.dialect = &(warren_dialect){"mine"}},
                                  &error));
    assert_error(&error, WARREN_INVALID, "only the dialects that come with Warren");
    ck_assert(!warren_outbox_emit(NULL, "a", warren_message_from_text("a"), NULL, &error));
    assert_error(&error, WARREN_INVALID, "only the dialects");
    ck_assert_int_eq(store_integer(store, "SELECT count(*) FROM warren_outbox"), 0);
    store_run(store, "COMMIT");
    close_all();
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("outbox");
    TCase *tests = test_case(suite, "outbox");
    add_on_both_databases(tests, a_message_leaves_if_and_only_if_its_transaction_commits);
    add_on_both_databases(tests, it_has_its_conversation_and_is_persistent);
    add_on_both_databases(tests, bytes_properties_and_headers_arrive_as_they_were_given);
    add_on_both_databases(tests, a_compressed_body_is_stored_and_sent_compressed);
    add_on_both_databases(tests, a_forwarded_message_gets_a_new_id_and_a_given_id_is_kept);
    add_on_both_databases(tests, an_event_has_its_type_origin_and_time);
    add_on_both_databases(tests, what_could_never_be_sent_is_refused_and_adds_no_row);
    tcase_add_test(tests, a_request_waits_for_a_worker_in_either_dialect);
    tcase_add_test(tests, a_celery_task_has_the_rows_id_as_its_own);
    tcase_add_test(tests, a_message_goes_to_a_queue_or_through_another_exchange);
    tcase_add_test(tests, a_delayed_message_waits_at_the_broker);
    tcase_add_test(tests, the_relay_signs_as_its_process_does);
    return suite;
}
