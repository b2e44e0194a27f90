/*
 * One program sends to a queue, and another prints what it gets.
 *
 *     hello_world send QUEUE quorum|transient TEXT
 *     hello_world receive QUEUE quorum|transient
 *
 * Either may start first, so both declare the queue. Every program must declare it the same way.
 */
#include <stdio.h>
#include <string.h>
#include <warren/warren.h>

static void send_text(warren_process *process, const warren_queue *queue, const char *text,
                      warren_error *error) {
    const warren_publisher_options options = {.queue = queue};
    warren_publisher *publisher = warren_publisher_open(process, NULL, &options, error);
    if (warren_publish(publisher, NULL, warren_message_from_text(text), NULL, error))
        warren_publisher_flush(publisher, error); /* Waits for the broker's confirm. */
}

static void print(warren_delivery *delivery, void *state) {
    puts(warren_message_data(warren_delivery_message(delivery)));
    fflush(stdout);
}

static void receive(warren_process *process, const warren_queue *queue, warren_error *error) {
    const warren_subscriber_options options = {.queue = queue};
    if (warren_subscriber_open(process, NULL, print, &options, error) &&
        warren_process_stop_on_signals(process, error)) {
        fputs("ready\n", stderr);
        warren_process_run(process, error);
    }
}

int main(int argc, char **argv) {
    const bool sends = argc == 5 && strcmp(argv[1], "send") == 0;
    const bool receives = argc == 4 && strcmp(argv[1], "receive") == 0;
    const warren_queue_options settings = {
        .create = true,
        .quorum = argc > 3 && strcmp(argv[3], "quorum") == 0,
        .transient = argc > 3 && strcmp(argv[3], "transient") == 0,
    };
    if (!(sends || receives) || !(settings.quorum || settings.transient)) {
        fputs("usage: hello_world send QUEUE quorum|transient TEXT\n"
              "       hello_world receive QUEUE quorum|transient\n",
              stderr);
        return 2;
    }

    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, NULL, &error);
    warren_process *process = warren_process_open(node, "hello_world", NULL, &error);
    warren_queue *queue = warren_queue_open(node, WARREN_FOREIGN_QUEUE, argv[2], &settings, &error);
    if (queue && sends)
        send_text(process, queue, argv[4], &error);
    else if (queue)
        receive(process, queue, &error);

    if (error.kind != WARREN_OK)
        fprintf(stderr, "hello_world: %s\n", error.message);
    warren_node_close(node);
    return error.kind != WARREN_OK;
}
