/* Builds and checks messages that have properties and typed headers. */
#ifndef MESSAGES_SAMPLES_H
#define MESSAGES_SAMPLES_H

#include "core/text.h"
#include "packed/packs.h"
#include "support/shortcuts.h"

#include <stdio.h>

#define PUBLISHING(...) (&(warren_publisher_options){__VA_ARGS__})
#define TYPED_HEADER                                                                               \
    "[{\"at\":{\"$timestamp\":5},\"raw\":{\"$bytes\":\"ff\"}},{\"$decimal\":\"1.5\"},0.25]"

static const warren_signing_key keys[] = {{"k", "0123456789abcdef0123456789abcdef"}, {0}};

static inline void close_node(void) {
    warren_node_close(node);
}

static inline warren_message *numbered(long number) {
    return warren_message_from_json(json_integer(number));
}

/* Returns `message`. */
static inline warren_message *with(warren_message *message, warren_property property,
                                   const char *value) {
    ck_assert(warren_message_set_property(message, property, value));
    return message;
}

static inline warren_message *with_header(warren_message *message, const char *name,
                                          const char *json) {
    ck_assert(
        warren_message_set_header_json(message, name, json_loads(json, JSON_DECODE_ANY, NULL)));
    return message;
}

/* Takes `value`. */
static inline void assert_json(json_t *value, const char *expected) {
    char text[1024] = "";
    json_dumpb(value, text, sizeof text - 1, JSON_COMPACT | JSON_ENCODE_ANY | JSON_SORT_KEYS);
    ck_assert_str_eq(text, expected);
    json_decref(value);
}

static inline void assert_number(const warren_message *message, warren_property property,
                                 int64_t expected) {
    int64_t number = -1;
    warren_message_property_integer(message, property, &number);
    ck_assert_int_eq(number, expected);
}

static inline warren_publisher *publisher_on(warren_process *process, const char *topic,
                                             const warren_publisher_options *options) {
    warren_publisher *opened = warren_publisher_open(process, topic, options, &error);
    assert_ok(opened, &error);
    return opened;
}

/* Acknowledges the next delivery, and returns a new reference to its message. */
static inline warren_message *receive(warren_subscriber *subscriber) {
    warren_delivery *delivery = warren_pull(subscriber, PATIENCE_MS, &error);
    assert_ok(delivery, &error);
    warren_message *message = warren_message_ref(warren_delivery_message(delivery));
    warren_ack(delivery);
    return message;
}

static inline warren_message *from_the_lab(void) {
    warren_message *message = with_header(numbered(1), "source", "\"spectrometer-4\"");
    with_header(with_header(message, "seq", "9"), "sender", "\"lab\"");
    return with(message, WARREN_PROPERTY_REPLY_TO, "bench");
}

/* Takes `message`. */
static inline warren_message *copy_of(warren_message *message) {
    warren_message *copy = warren_message_copy(message);
    warren_message_release(message);
    return copy;
}

#define LAB_HEADERS "{\"sender\":\"lab\",\"seq\":9,\"source\":\"spectrometer-4\"}"

static char login[NAME_SIZE] = "guest";

/* Returns `url`. */
static inline const char *note_login(const char *url) {
    if (strchr(url, '@'))
        ck_assert_int_eq(sscanf(url, "%*[a-z]://%255[^:@]", login), 1);
    return url;
}

/* For tests that run four times: on each transport, with and without some feature. */
#define TRANSPORT (_i % TRANSPORT_COUNT)
#define HAS_FEATURE (_i >= TRANSPORT_COUNT)
#define add_four_times(tests, test) tcase_add_loop_test(tests, test, 0, 2 * TRANSPORT_COUNT)

#endif
