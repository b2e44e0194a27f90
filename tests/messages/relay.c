/* For pika_test.py. Publishes each message of the topic "in" three times: to "copied" as a copy, to
 * "rebuilt" as a new message made from what the API reads, and to "described" as JSON. */
#include <stdio.h>
#include <stdlib.h>
#include <warren/warren.h>

static json_t *typed_headers(const warren_message *message) {
    json_t *headers = warren_message_headers(message);
    for (void *entry = json_object_iter(headers); entry;
         entry = json_object_iter_next(headers, entry))
        json_object_iter_set_new(headers, entry,
                                 warren_message_header_json(message, json_object_iter_key(entry)));
    return headers;
}

static warren_message *rebuild(const warren_message *message) {
    warren_message *built =
        warren_message_from_bytes(warren_message_data(message), warren_message_size(message), NULL);
    for (warren_property property = 0; property <= WARREN_PROPERTY_CLUSTER_ID; property++) {
        size_t size = 0;
        int64_t number = 0;
        const void *bytes = warren_message_property_bytes(message, property, &size);
        if (bytes)
            warren_message_set_property_bytes(built, property, bytes, size);
        else if (warren_message_property_integer(message, property, &number))
            warren_message_set_property_integer(built, property, number);
    }
    json_t *headers = typed_headers(message);
    for (void *entry = json_object_iter(headers); entry;
         entry = json_object_iter_next(headers, entry))
        warren_message_set_header_json(built, json_object_iter_key(entry),
                                       json_incref(json_object_iter_value(entry)));
    json_decref(headers);
    warren_message *copy = warren_message_copy(built); /* So that it keeps its `sender`. */
    warren_message_release(built);
    return copy;
}

static void relay(warren_delivery *delivery, void *publisher) {
    warren_message *message = warren_delivery_message(delivery);
    warren_publish(publisher, "copied", warren_message_copy(message), NULL, NULL);
    warren_publish(publisher, "rebuilt", rebuild(message), NULL, NULL);
    warren_publish_json(publisher, "described",
                        json_pack("{s:s, s:o, s:o}", "exchange", warren_delivery_exchange(delivery),
                                  "properties", warren_message_properties(message), "headers",
                                  typed_headers(message)),
                        NULL, NULL);
}

int main(void) {
    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, NULL, &error);
    warren_process *process = warren_process_open(node, "relay", NULL, &error);
    warren_publisher *publisher = warren_publisher_open(process, NULL, NULL, &error);
    const bool is_ready =
        warren_subscriber_open(process, "in", relay,
                               &(warren_subscriber_options){.state = publisher}, &error) &&
        warren_process_start(process, &error);
    fprintf(stderr, "%s\n", is_ready ? "ready" : error.message);
    if (is_ready)
        getchar();
    warren_node_close(node);
    return is_ready ? EXIT_SUCCESS : EXIT_FAILURE;
}
