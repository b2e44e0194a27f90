/* Signed messages in an ordering, which comes before the check of their signatures. */
#include "channel/node.h"
#include "channel/send_queue.h"
#include "core/container.h"
#include "core/message.h"
#include "security/bank.h"

enum forgery {
    HEADER,
    PROPERTY,
    TIMESTAMP,
    ORIGINAL_TIMESTAMP,
    TOPIC,
    TWO_SIGNATURES,
    FORGERY_COUNT
};

/* Sends messages exactly as they are, which no publisher does. */
struct raw_send {
    struct send_queue queue;
    struct send send;
    struct tally done;
};

static void on_sent(struct send *send, const warren_error *failure) {
    ck_assert_ptr_null(failure);
    tally_add(&CONTAINER_OF(send, struct raw_send, send)->done);
}

static void begin_sending(void *argument) {
    struct raw_send *raw = argument;
    send_queue_open(&raw->queue, &node->pool);
    send_queue_add(&raw->queue, &raw->send);
}

static void end_sending(void *raw) {
    send_queue_close(&((struct raw_send *)raw)->queue);
}

/* Takes `message`. */
static void send_numbered(const char *topic, warren_message *message, int64_t number) {
    warren_message_set_header(message, "source", "till");
    warren_message_set_header_integer(message, "seq", number);
    message_seal(message);
    struct raw_send raw = {.send = {{test_space(), topic}, message, false, on_sent}};
    loop_call(&node->loop, begin_sending, &raw);
    tally_await(&raw.done, 1);
    loop_call(&node->loop, end_sending, &raw);
    warren_message_release(message);
}

static warren_message *signed_message(void) {
    warren_subscriber *tap = warren_subscriber_open(warren_basic(node), "job", NULL, NULL, &error);
    warren_publisher *publisher = warren_publisher_open(caller, "job", NULL, &error);
    warren_message *message = from("ada", NULL, "real");
    message->timestamp = 1700000000;
    assert_ok(warren_publish(publisher, NULL, message, NULL, &error), &error);
    warren_delivery *delivery = warren_pull(tap, PATIENCE_MS, &error);
    assert_ok(delivery, &error);
    message = message_clone(warren_delivery_message(delivery));
    warren_ack(delivery);
    return message;
}

static void repeat_signature(warren_message *message) {
    struct field *second = field_copy(&message->arena, field_find(message->headers, "signature"));
    second->next = message->headers;
    message->headers = second;
}

static warren_message *forge(warren_message *real, enum forgery forgery) {
    warren_message *forged = message_clone(real);
    if (forgery == HEADER)
        warren_message_set_header(forged, "actor", "eve");
    else if (forgery == PROPERTY)
        warren_message_set_id(forged, "other");
    else if (forgery == TIMESTAMP)
        forged->timestamp++;
    else if (forgery == ORIGINAL_TIMESTAMP)
        warren_message_set_header_integer(forged, "x-original-timestamp", 1);
    else if (forgery == TWO_SIGNATURES)
        repeat_signature(forged);
    return forged;
}

static void count_real(warren_delivery *delivery, void *state) {
    ck_assert_str_eq(warren_conversation_actor(warren_delivery_conversation(delivery)), "ada");
    tally_add(&served);
}

START_TEST(a_forgery_with_a_copied_signature_does_not_displace_the_real_message) {
    open_bank(ON_MEMORY);
    give_keys(worker, old_key);
    give_keys(caller, old_key);
    warren_message *real = signed_message();
    if (_i == ORIGINAL_TIMESTAMP) { /* As a broker that overwrites timestamps leaves it. */
        warren_message_set_header_integer(real, "timestamp_in_ms", 1800000000000);
        real->timestamp = 1800000000;
    }
    const warren_subscriber_options options = {.dispatch = {.ordered = true, .accept_late = true}};
    assert_ok(warren_subscriber_open(worker, "#", count_real, &options, &error), &error);

    send_numbered(_i == TOPIC ? "other" : "job", forge(real, (enum forgery)_i), 2);
    send_numbered("job", message_clone(real), 2);
    send_numbered("job", real, 1);
    tally_await(&served, 2);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("ordered");
    TCase *tests = test_case(suite, "ordered");
    tcase_add_checked_fixture(tests, NULL, close_bank);
    tcase_add_loop_test(tests, a_forgery_with_a_copied_signature_does_not_displace_the_real_message,
                        0, FORGERY_COUNT);
    return suite;
}
