/* The relay's baseline: publishes COUNT persistent messages with default options, and waits for
 * their confirms. Each body is PREFIX, the message's number from 1, and SUFFIX. One thread. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <warren/warren.h>

enum { TOPIC = 1, COUNT, PREFIX, SUFFIX, ARGUMENT_COUNT };
enum { BODY_SIZE = 1024, DECIMAL = 10 };

static bool publish_all(warren_publisher *publisher, char **arguments, warren_error *error) {
    const long count = strtol(arguments[COUNT], NULL, DECIMAL);
    for (long number = 1; number <= count; number++) {
        char body[BODY_SIZE];
        snprintf(body, sizeof body, "%s%ld%s", arguments[PREFIX], number, arguments[SUFFIX]);
        warren_message *message = warren_message_from_bytes(body, strlen(body), "application/json");
        if (!warren_publish(publisher, NULL, message, NULL, error))
            return false;
    }
    return warren_publisher_flush(publisher, error);
}

int main(int argc, char **argv) {
    if (argc != ARGUMENT_COUNT) {
        fputs("Usage: persistent TOPIC COUNT PREFIX SUFFIX\n", stderr);
        return EXIT_FAILURE;
    }
    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, NULL, &error);
    warren_publisher *publisher = warren_publisher_open(
        warren_basic(node), argv[TOPIC], &(warren_publisher_options){.persistent = true}, &error);
    const bool is_done = publish_all(publisher, argv, &error);
    if (!is_done)
        fprintf(stderr, "persistent: %s\n", error.message);
    warren_node_close(node);
    return is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}
