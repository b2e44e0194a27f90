/*
 * A receiver gets the messages whose routing key is one of its own, such as "error".
 *
 *     routing send EXCHANGE KEY TEXT
 *     routing receive EXCHANGE KEY...
 */
#include <stdio.h>
#include <string.h>
#include <warren/warren.h>

static void send_text(warren_process *process, const warren_exchange *exchange, const char *key,
                      const char *text, warren_error *error) {
    const warren_publisher_options options = {.exchange = exchange};
    warren_publisher *publisher = warren_publisher_open(process, NULL, &options, error);
    if (warren_publish(publisher, key, warren_message_from_text(text), NULL, error))
        warren_publisher_flush(publisher, error);
}

static void print(warren_delivery *delivery, void *state) {
    const char *text = warren_message_data(warren_delivery_message(delivery));
    printf("%s: %s\n", warren_delivery_topic(delivery), text);
    fflush(stdout);
}

static void receive(warren_process *process, const warren_exchange *exchange, char *const *keys,
                    warren_error *error) {
    const warren_subscriber_options options = {.exchange = exchange};
    warren_subscriber *subscriber = warren_subscriber_open(process, NULL, print, &options, error);
    for (; *keys; keys++)
        if (!warren_subscribe(subscriber, *keys, error))
            return;
    if (warren_process_stop_on_signals(process, error)) {
        fputs("ready\n", stderr);
        warren_process_run(process, error);
    }
}

int main(int argc, char **argv) {
    const bool sends = argc == 5 && strcmp(argv[1], "send") == 0;
    if (!sends && !(argc >= 4 && strcmp(argv[1], "receive") == 0)) {
        fputs("usage: routing send EXCHANGE KEY TEXT\n"
              "       routing receive EXCHANGE KEY...\n",
              stderr);
        return 2;
    }

    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, NULL, &error);
    warren_process *process = warren_process_open(node, "routing", NULL, &error);
    const warren_exchange_options settings = {.type = "direct", .transient = true};
    warren_exchange *exchange = warren_exchange_define(node, argv[2], &settings, &error);
    if (exchange && sends)
        send_text(process, exchange, argv[3], argv[4], &error);
    else if (exchange)
        receive(process, exchange, argv + 3, &error);

    if (error.kind != WARREN_OK)
        fprintf(stderr, "routing: %s\n", error.message);
    warren_node_close(node);
    return error.kind != WARREN_OK;
}
