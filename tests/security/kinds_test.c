/* Signed publications, events and packets. */
#include "core/text.h"
#include "security/bank.h"

static warren_process *reader, *writer, *stranger;

static void open_processes(int transport) {
    const warren_process_options ada = {
        .actor = "ada", .roles = (const char *[]){"admin", "head of billing", NULL}};
    node = rig_node(transport, NULL);
    reader = rig_process(node, "reader");
    writer = warren_process_open(node, "writer", &ada, &error);
    stranger = rig_process(node, "stranger");
    give_keys(reader, old_key);
    give_keys(writer, old_key);
}

static warren_message *text(const char *body) {
    return warren_message_from_text(body);
}

static void flush(warren_publisher *publisher) {
    assert_ok(warren_publisher_flush(publisher, &error), &error);
}

static void expect(warren_subscriber *subscriber, const char *body) {
    warren_delivery *delivery = warren_pull(subscriber, PATIENCE_MS, &error);
    assert_ok(delivery, &error);
    ck_assert_str_eq(warren_message_data(warren_delivery_message(delivery)), body);
    ck_assert(
        warren_conversation_has_role(warren_delivery_conversation(delivery), "head of billing"));
    warren_ack(delivery);
}

START_TEST(only_signed_publications_arrive_numbered_or_not) {
    open_processes(_i);
    warren_subscriber *subscriber = warren_subscriber_open(reader, "#", NULL, NULL, &error);
    warren_publisher *forger = warren_publisher_open(stranger, "news", NULL, &error);
    assert_ok(warren_publish(forger, NULL, text("forged"), NULL, &error), &error);
    flush(forger);
    for (int is_ordered = 0; is_ordered <= 1; is_ordered++) {
        const warren_publisher_options options = {.ordered = is_ordered, .persistent = true};
        warren_publisher *publisher = warren_publisher_open(writer, "news", &options, &error);
        assert_ok(warren_publish(publisher, "sport", text("true"), NULL, &error), &error);
        expect(subscriber, "true");
    }
    assert_eventually(rig_logged("the message is not signed") > 0);
}

START_TEST(a_publication_straight_to_a_queue_arrives) {
    open_processes(_i);
    warren_queue *queue = warren_queue_open(node, WARREN_PLAIN_QUEUE, "jobs", NULL, &error);
    warren_subscriber *subscriber = warren_subscriber_open(
        reader, NULL, NULL, &(warren_subscriber_options){.queue = queue}, &error);
    warren_publisher *publisher =
        warren_publisher_open(writer, NULL, &(warren_publisher_options){.queue = queue}, &error);
    assert_ok(warren_publish(publisher, NULL, text("job"), NULL, &error), &error);
    expect(subscriber, "job");
    warren_queue_close(queue);
}

START_TEST(only_signed_events_arrive) {
    open_processes(_i);
    warren_subscriber *subscriber = warren_event_subscriber_open(
        reader, &(warren_event_filter){.type = "order"}, NULL, NULL, &error);
    warren_publisher *forger = warren_event_publisher_open(stranger, NULL, &error);
    warren_publisher *publisher = warren_event_publisher_open(writer, NULL, &error);
    assert_ok(warren_emit(forger, "order.paid", text("forged"), NULL, &error), &error);
    flush(forger);
    assert_ok(warren_emit(publisher, "order.paid", text("true"), NULL, &error), &error);
    expect(subscriber, "true");
}

START_TEST(only_signed_packets_arrive_live_or_retained) {
    open_processes(_i);
    const warren_stream_publisher_options retained = {.stream_id = "left",
                                                      .retention = &(warren_retention){0}};
    warren_subscriber *live = warren_stream_subscriber_open(reader, "probe", NULL, NULL, &error);
    warren_publisher *publisher = warren_stream_publisher_open(writer, "probe", &retained, &error);
    warren_publisher *forger = warren_stream_publisher_open(stranger, "probe", NULL, &error);
    assert_ok(warren_stream_send(forger, text("forged"), NULL, &error), &error);
    flush(forger);
    warren_message *packet = text("true");
    warren_message_set_id(packet, "p1");
    warren_message_set_header_integer(packet, "depth", -7);
    assert_ok(warren_stream_send(publisher, packet, NULL, &error), &error);
    assert_ok(warren_stream_send(publisher, warren_message_from_bytes("", 0, NULL), NULL, &error),
              &error);
    const warren_stream_subscriber_options first = {.from = WARREN_FROM_FIRST};
    warren_subscriber *late = warren_stream_subscriber_open(reader, "probe", NULL, &first, &error);
    expect(live, "true");
    expect(late, "true");
    expect(late, "");
    warren_subscriber_close(late);
    assert_ok(warren_stream_delete(node, NULL, "probe", &error), &error);
}

START_TEST(a_role_with_a_comma_stays_one_role) {
    const warren_conversation_options odd = {.actor = "bo",
                                             .roles = (const char *[]){"clerk,admin", NULL}};
    open_processes(_i);
    const warren_publish_options options = {.conversation = warren_conversation_new(&odd, &error)};
    warren_subscriber *subscriber = warren_subscriber_open(reader, "#", NULL, NULL, &error);
    warren_publisher *publisher = warren_publisher_open(writer, "news", NULL, &error);
    assert_ok(warren_publish(publisher, NULL, text("true"), &options, &error), &error);
    warren_conversation_release(options.conversation);
    warren_delivery *delivery = warren_pull(subscriber, PATIENCE_MS, &error);
    ck_assert(warren_conversation_has_role(warren_delivery_conversation(delivery), "clerk,admin"));
    ck_assert(!warren_conversation_has_role(warren_delivery_conversation(delivery), "admin"));
    warren_ack(delivery);
}

START_TEST(a_retried_publication_keeps_its_signature) {
    enum { ATTEMPTS = 3 };
    const warren_subscriber_options retried = {.queue_name = "jobs",
                                               .retry = {.attempts = ATTEMPTS, .delay_ms = 1}};
    open_processes(_i % TRANSPORT_COUNT);
    const warren_publisher_options options = {.packed = _i >= TRANSPORT_COUNT};
    warren_subscriber *subscriber = warren_subscriber_open(reader, "#", NULL, &retried, &error);
    warren_publisher *publisher = warren_publisher_open(writer, "news", &options, &error);
    assert_ok(warren_publish(publisher, NULL, text("true"), NULL, &error), &error);
    for (int i = 1; i < ATTEMPTS; i++)
        ck_assert(warren_retry(warren_pull(subscriber, PATIENCE_MS, &error), "not yet"));
    expect(subscriber, "true");
}

START_TEST(a_dead_letter_keeps_its_signature) {
    char name[NAME_SIZE];
    text_format(name, sizeof name, "%s.dead.jobs", test_space());
    open_processes(_i);
    warren_subscriber *subscriber = warren_subscriber_open(
        reader, "#", NULL, &(warren_subscriber_options){.queue_name = "jobs"}, &error);
    warren_publisher *publisher = warren_publisher_open(writer, "news", NULL, &error);
    assert_ok(warren_publish(publisher, NULL, text("true"), NULL, &error), &error);
    ck_assert(warren_reject(warren_pull(subscriber, PATIENCE_MS, &error), "never"));
    assert_eventually(rig_queue_length(node, "dead.jobs") == 1);
    warren_queue *dead = warren_queue_open(node, WARREN_FOREIGN_QUEUE, name, NULL, &error);
    expect(warren_subscriber_open(reader, NULL, NULL, &(warren_subscriber_options){.queue = dead},
                                  &error),
           "true");
    warren_queue_close(dead);
}

START_TEST(packed_publications_are_verified_one_by_one) {
    enum { COUNT = 200 };
    const warren_publisher_options options = {.packed = true, .ordered = true, .with_ids = true};
    open_processes(_i);
    warren_subscriber *subscriber = warren_subscriber_open(reader, "#", NULL, NULL, &error);
    warren_publisher *forger = warren_publisher_open(stranger, "news", &options, &error);
    warren_publisher *publisher = warren_publisher_open(writer, "news", &options, &error);
    for (int i = 0; i < COUNT; i++) {
        assert_ok(warren_publish(forger, NULL, text("forged"), NULL, &error), &error);
        assert_ok(warren_publish(publisher, NULL, text("true"), NULL, &error), &error);
    }
    for (int i = 0; i < COUNT; i++)
        expect(subscriber, "true");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("kinds");
    TCase *tests = test_case(suite, "kinds");
    tcase_add_checked_fixture(tests, NULL, close_bank);
    add_on_both_transports(tests, only_signed_publications_arrive_numbered_or_not);
    add_on_both_transports(tests, a_publication_straight_to_a_queue_arrives);
    add_on_both_transports(tests, only_signed_events_arrive);
    add_on_both_transports(tests, only_signed_packets_arrive_live_or_retained);
    add_on_both_transports(tests, a_role_with_a_comma_stays_one_role);
    tcase_add_loop_test(tests, a_retried_publication_keeps_its_signature, 0, 2 * TRANSPORT_COUNT);
    add_on_both_transports(tests, packed_publications_are_verified_one_by_one);
    add_on_both_transports(tests, a_dead_letter_keeps_its_signature);
    return suite;
}
