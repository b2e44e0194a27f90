/* Compressed publications, events and packets, on both transports. */
#include "bodies/samples.h"
#include "support/faults.h"

#include <stdatomic.h>
#include <stdio.h>

static warren_error error;
static struct tally handled;

static warren_node *small_node(int transport) {
    return rig_node(transport, &(warren_node_options){.max_body_size = SMALL_LIMIT});
}

static warren_publisher *publisher_on(warren_process *process,
                                      const warren_publisher_options *options) {
    warren_publisher *publisher = warren_publisher_open(process, "job", options, &error);
    assert_ok(publisher, &error);
    return publisher;
}

static warren_subscriber *subscriber_on(warren_process *process, warren_delivery_handler *handler,
                                        const warren_subscriber_options *options) {
    warren_subscriber *subscriber =
        warren_subscriber_open(process, "job", handler, options, &error);
    assert_ok(subscriber, &error);
    return subscriber;
}

static void publish(warren_publisher *publisher, warren_message *message) {
    assert_ok(warren_publish(publisher, NULL, message, NULL, &error), &error);
}

static warren_delivery *pull(warren_subscriber *subscriber) {
    warren_delivery *delivery = warren_pull(subscriber, PATIENCE_MS, &error);
    assert_ok(delivery, &error);
    return delivery;
}

static void take_order(warren_delivery *delivery, void *state) {
    assert_is_order(warren_delivery_message(delivery));
    tally_add(&handled);
}

static void take_gzip(warren_delivery *delivery, void *state) {
    ck_assert(reads_as_gzip(warren_delivery_message(delivery)));
    warren_error refusal = {0};
    ck_assert_ptr_null(warren_message_json(warren_delivery_message(delivery), &refusal));
    assert_error(&refusal, WARREN_INVALID, "still compressed");
    tally_add(&handled);
}

static bool see_order(const warren_envelope *envelope, void *state, warren_error *refusal) {
    assert_is_order(envelope->message);
    return tally_add(state);
}

/* On mem:// they all get one message object. */
START_TEST(each_subscriber_reads_it_in_its_own_way) {
    enum { ROUNDS = 40, READERS = 3 };
    warren_node *node = small_node(_i);
    warren_node *relay = rig_node(_i, &(warren_node_options){.keep_compressed = true});
    struct tally intercepted = {0};
    for (int i = 0; i < READERS; i++) {
        warren_process *process = signing_process(node, "reader");
        assert_ok(warren_intercept(process, WARREN_INBOUND, see_order, &intercepted, &error),
                  &error);
        subscriber_on(process, take_order, &(warren_subscriber_options){.json_only = true});
    }
    subscriber_on(signing_process(node, "relay"), take_gzip,
                  &(warren_subscriber_options){.dispatch.keep_compressed = true});
    subscriber_on(rig_process(relay, "relay"), take_gzip, NULL);
    warren_process *sender = signing_process(node, "sender");
    warren_publisher *publishers[] = {
        publisher_on(sender, NULL),
        publisher_on(sender, &(warren_publisher_options){.packed = true})};
    warren_message *message = compressed(ORDER);
    for (int i = 0; i < ROUNDS; i++)
        publish(publishers[i % 2], warren_message_ref(message));
    tally_await(&handled, (long)ROUNDS * (READERS + 2));
    ck_assert_int_eq(tally_count(&intercepted), (long)ROUNDS * READERS);
    assert_is_order(message);
    warren_message_release(message);
    warren_node_close(relay);
    warren_node_close(node);
}
END_TEST

START_TEST(events_and_packets_read_as_plain) {
    warren_node *node = small_node(_i);
    warren_process *process = signing_process(node, "both");
    assert_ok(warren_event_subscriber_open(process, NULL, take_order, NULL, &error), &error);
    assert_ok(warren_stream_subscriber_open(process, "route", take_order, NULL, &error), &error);
    assert_ok(warren_emit(warren_event_publisher_open(process, NULL, &error), "placed",
                          compressed(ORDER), NULL, &error),
              &error);
    assert_ok(warren_stream_send(warren_stream_publisher_open(process, "route", NULL, &error),
                                 compressed(ORDER), NULL, &error),
              &error);
    tally_await(&handled, 2);
    warren_node_close(node);
}
END_TEST

START_TEST(a_forwarded_message_has_the_bytes_that_came) {
    static struct bytes wire;
    append_deflated(&wire, GZIP, "one ", 4);
    append_deflated(&wire, GZIP, "two", 3);
    warren_node *node = small_node(_i);
    warren_process *process = rig_process(node, "relay");
    warren_subscriber *first = subscriber_on(process, NULL, NULL);
    warren_subscriber *last = warren_subscriber_open(
        process, "on", NULL, &(warren_subscriber_options){.dispatch.keep_compressed = true},
        &error);
    warren_publisher *publisher = publisher_on(process, NULL);
    publish(publisher, labelled(wire.data, wire.size, "GZIP"));
    warren_delivery *delivery = pull(first);
    warren_message *message = warren_delivery_message(delivery);
    ck_assert_str_eq(warren_message_data(message), "one two");
    warren_message *ways[] = {warren_message_ref(message), warren_message_copy(message),
                              warren_message_from_body(message)};
    for (size_t i = 0; i < sizeof ways / sizeof(warren_message *); i++) {
        assert_ok(warren_publish(publisher, "on", ways[i], NULL, &error), &error);
        warren_delivery *forwarded = pull(last);
        ck_assert_str_eq(encoding_of(warren_delivery_message(forwarded)), "GZIP");
        ck_assert_uint_eq(warren_message_size(warren_delivery_message(forwarded)), wire.size);
        ck_assert_mem_eq(warren_message_data(warren_delivery_message(forwarded)), wire.data,
                         wire.size);
        warren_ack(forwarded);
    }
    ck_assert_str_eq(warren_message_data(message), "one two");
    warren_ack(delivery);
    warren_node_close(node);
}
END_TEST

struct letter {
    warren_message *message;
    char reason[WARREN_ERROR_MESSAGE_SIZE];
};

static bool keep_letter(const warren_dead_letter *letter, void *state) {
    struct letter *kept = state;
    kept->message = warren_message_ref(letter->message);
    snprintf(kept->reason, sizeof kept->reason, "%s", letter->reason);
    return false;
}

static struct letter await_letter(warren_node *node) {
    struct letter letter = {0};
    const warren_dead_letter_options options = {.state = &letter};
    assert_eventually(warren_dead_letters_list(node, "jobs", keep_letter, &options, &error) &&
                      letter.message);
    return letter;
}

static void retry_order(warren_delivery *delivery, void *state) {
    take_order(delivery, state);
    if (tally_count(&handled) <= 2)
        warren_retry(delivery, "not yet");
}

START_TEST(a_signed_message_survives_retries_the_dead_letters_and_a_replay) {
    warren_node *node = small_node(_i);
    warren_process *process = signing_process(node, "both");
    subscriber_on(process, retry_order,
                  &(warren_subscriber_options){.queue_name = "jobs",
                                               .retry = {.attempts = 2, .delay_ms = 10},
                                               .dispatch.remembered_ids = 8});
    publish(publisher_on(process, &(warren_publisher_options){.with_ids = true}),
            compressed(ORDER));
    struct letter letter = await_letter(node);
    assert_is_order(letter.message);
    warren_message_release(letter.message);
    warren_node *relay = rig_node(_i, &(warren_node_options){.keep_compressed = true});
    letter = await_letter(relay);
    ck_assert(reads_as_gzip(letter.message));
    warren_message_release(letter.message);
    assert_eventually(warren_dead_letters_replay(node, "jobs", NULL, NULL, &error) &&
                      tally_count(&handled) == 3);
    warren_node_close(relay);
    warren_node_close(node);
}
END_TEST

static void assert_goes_whole_to_the_dead_letters(int transport, bool is_signed,
                                                  warren_message *message, const char *words) {
    warren_node *node = small_node(transport);
    warren_process *signer = signing_process(node, "worker");
    subscriber_on(signer, take_order, &(warren_subscriber_options){.queue_name = "jobs"});
    publish(publisher_on(is_signed ? signer : rig_process(node, "stranger"), NULL),
            warren_message_ref(message));
    const struct letter letter = await_letter(node);
    ck_assert_msg(strstr(letter.reason, words), "%s", letter.reason);
    ck_assert_str_eq(encoding_of(letter.message), "gzip");
    ck_assert_uint_eq(warren_message_size(letter.message), warren_message_size(message));
    ck_assert_mem_eq(warren_message_data(letter.message), warren_message_data(message),
                     warren_message_size(message));
    ck_assert_int_eq(tally_count(&handled), 0);
    warren_message_release(letter.message);
    warren_message_release(message);
    warren_node_close(node);
}

START_TEST(a_bomb_goes_whole_to_the_dead_letters) {
    assert_goes_whole_to_the_dead_letters(_i, true, gzip_of_letters(SMALL_LIMIT + 1),
                                          "inflates to more than the limit");
}
END_TEST

START_TEST(a_damaged_body_goes_whole_to_the_dead_letters) {
    assert_goes_whole_to_the_dead_letters(_i, true, labelled("junk", 4, "gzip"),
                                          "gzip body is damaged");
}
END_TEST

START_TEST(the_signature_is_checked_first) {
    assert_goes_whole_to_the_dead_letters(_i, false, gzip_of_letters(SMALL_LIMIT + 1),
                                          "not signed");
}
END_TEST

START_TEST(a_sender_refuses_what_its_receivers_would) {
    static char text[SMALL_LIMIT + 2];
    warren_node *node = small_node(_i);
    warren_publisher *publisher = publisher_on(rig_process(node, "sender"), NULL);
    publish(publisher, compressed(memset(text, '1', SMALL_LIMIT)));
    ck_assert(!warren_publish(publisher, NULL, compressed(memset(text, '1', SMALL_LIMIT + 1)), NULL,
                              &error));
    assert_error(&error, WARREN_TOO_LARGE, "100001 bytes before compression");
    warren_node_close(node);
}
END_TEST

static const char *customer_of(warren_message *message) {
    return json_string_value(json_object_get(warren_message_json(message, NULL), "customer"));
}

static uint64_t key_by_customer(warren_message *message, void *state) {
    if (customer_of(message))
        tally_add(state);
    return warren_key_of(customer_of(message));
}

static int64_t number_in_body(warren_message *message, const char **source, void *state) {
    *source = customer_of(message);
    return json_integer_value(json_object_get(warren_message_json(message, NULL), "n"));
}

static void take_in_order(warren_delivery *delivery, void *state) {
    ck_assert_int_eq(json_integer_value(json_object_get(warren_delivery_json(delivery), "n")),
                     tally_count(&handled) + 1);
    tally_add(&handled);
}

START_TEST(key_and_number_functions_read_it_once_it_is_verified) {
    warren_node *node = small_node(_i);
    warren_process *process = signing_process(node, "both");
    warren_process *workers[] = {rig_process(node, "one"), rig_process(node, "two"), NULL};
    const warren_ordering_options ordering = {.number = number_in_body,
                                              .gap_timeout_ms = PATIENCE_MS};
    struct tally read = {0};
    subscriber_on(
        process, take_in_order,
        &(warren_subscriber_options){
            .state = &read,
            .queue_name = "jobs",
            .dispatch = {.ordering = &ordering, .workers = workers, .key = key_by_customer}});
    publish(publisher_on(rig_process(node, "stranger"), NULL),
            compressed("{\"customer\":\"eve\",\"n\":1}"));
    warren_message_release(await_letter(node).message);
    ck_assert_int_eq(tally_count(&read), 0);
    warren_publisher *publisher = publisher_on(process, NULL);
    publish(publisher, compressed("{\"customer\":\"ann\",\"n\":3}"));
    publish(publisher, compressed("{\"customer\":\"ann\",\"n\":1}"));
    publish(publisher, compressed("{\"customer\":\"ann\",\"n\":2}"));
    tally_await(&handled, 3);
    ck_assert_int_eq(tally_count(&read), 3);
    warren_node_close(node);
}
END_TEST

/* ---- dispatch.max_bytes ---- */

enum { SENT = 24, FITTING = 4 };

static _Atomic(warren_delivery *) deferred[2 * SENT];

static void defer(warren_delivery *delivery, void *state) {
    static atomic_int count;
    warren_delivery_defer(delivery);
    deferred[count++] = delivery;
    tally_add(&handled);
}

static void publish_letters(warren_node *node, bool is_packed) {
    warren_publisher *publisher =
        publisher_on(rig_process(node, "sender"),
                     &(warren_publisher_options){.ordered = true, .packed = is_packed});
    for (int i = 0; i < SENT; i++)
        publish(publisher, gzip_of_letters(SMALL_LIMIT));
    assert_ok(warren_publisher_flush(publisher, &error), &error);
}

enum listener_kind { ALONE, POOLED, ORDERED_AND_PACKED, LISTENER_KINDS };

START_TEST(handlers_hold_no_more_inflated_bytes_than_the_limit) {
    const enum listener_kind kind = (enum listener_kind)(_i / TRANSPORT_COUNT);
    warren_node *node = small_node(_i % TRANSPORT_COUNT);
    warren_process *workers[] = {rig_process(node, "one"), rig_process(node, "two"), NULL};
    const warren_dispatch_options dispatch = {.max_bytes = (size_t)FITTING * SMALL_LIMIT,
                                              .workers = kind == POOLED ? workers : NULL,
                                              .ordered = kind == ORDERED_AND_PACKED};
    subscriber_on(rig_process(node, "worker"), defer,
                  &(warren_subscriber_options){.queue_name = "jobs", .dispatch = dispatch});
    publish_letters(node, kind == ORDERED_AND_PACKED);
    const long most = FITTING + (kind == POOLED); /* Its two workers may start at once. */
    tally_await(&handled, FITTING);
    ck_assert(!tally_reaches(&handled, most + 1, GLANCE_MS));
    assert_eventually(rig_logged("inflated bodies") == 1);
    for (long i = 0; i < SENT; i++) {
        assert_eventually(deferred[i]);
        ck_assert_int_le(tally_count(&handled), i + most);
        warren_ack(deferred[i]);
    }
    warren_node_close(node);
}
END_TEST

START_TEST(a_pull_waits_for_room_even_across_a_reconnect) {
    struct faults *faults = faults_open(_i);
    warren_node *node =
        rig_node_at(faults_url(faults), &(warren_node_options){.max_body_size = SMALL_LIMIT});
    warren_subscriber *subscriber = subscriber_on(
        rig_process(node, "worker"), NULL,
        &(warren_subscriber_options){.queue_name = "jobs",
                                     .dispatch.max_bytes = (size_t)FITTING * SMALL_LIMIT});
    publish_letters(node, false);
    warren_delivery *batch[SENT];
    ck_assert_uint_eq(warren_pull_many(subscriber, batch, FITTING, SENT, PATIENCE_MS, &error),
                      FITTING);
    faults_cut(faults);
    ck_assert_ptr_null(warren_pull(subscriber, GLANCE_MS, &error));
    for (int i = 0; i < FITTING; i++)
        warren_ack(batch[i]);
    for (int i = 0; i < SENT - FITTING; i++) {
        warren_delivery *delivery = pull(subscriber);
        ck_assert_uint_eq(warren_message_size(warren_delivery_message(delivery)), SMALL_LIMIT);
        warren_ack(delivery);
    }
    warren_node_close(node);
    faults_close(faults);
}
END_TEST

static void see_failed_order(warren_message *failed, const warren_error *cause, void *state) {
    assert_is_order(failed);
    tally_add(&handled);
}

START_TEST(a_message_that_failed_to_be_sent_still_reads_as_plain) {
    warren_node *node = small_node(_i);
    warren_publisher *publisher =
        publisher_on(rig_process(node, "sender"),
                     &(warren_publisher_options){.report_unroutable = true, .ordered = true});
    const warren_publish_options options = {.done = see_failed_order};
    warren_future *sent =
        warren_publish_future(publisher, NULL, compressed(ORDER), &options, &error);
    ck_assert(!warren_future_wait(sent, PATIENCE_MS, &error));
    assert_is_order(warren_future_result(sent));
    warren_future_release(sent);
    tally_await(&handled, 1);
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("compressed_delivery");
    TCase *tests = test_case(suite, "reading");
    add_on_both_transports(tests, each_subscriber_reads_it_in_its_own_way);
    add_on_both_transports(tests, events_and_packets_read_as_plain);
    add_on_both_transports(tests, a_forwarded_message_has_the_bytes_that_came);
    add_on_both_transports(tests, a_signed_message_survives_retries_the_dead_letters_and_a_replay);
    add_on_both_transports(tests, key_and_number_functions_read_it_once_it_is_verified);
    add_on_both_transports(tests, a_message_that_failed_to_be_sent_still_reads_as_plain);
    tests = test_case(suite, "refusing");
    add_on_both_transports(tests, a_bomb_goes_whole_to_the_dead_letters);
    add_on_both_transports(tests, a_damaged_body_goes_whole_to_the_dead_letters);
    add_on_both_transports(tests, the_signature_is_checked_first);
    add_on_both_transports(tests, a_sender_refuses_what_its_receivers_would);
    tests = test_case(suite, "memory");
    tcase_add_loop_test(tests, handlers_hold_no_more_inflated_bytes_than_the_limit, 0,
                        LISTENER_KINDS * TRANSPORT_COUNT);
    add_on_both_transports(tests, a_pull_waits_for_room_even_across_a_reconnect);
    return suite;
}
