/*
 * Every receiver that is running gets every message.
 *
 *     fanout send EXCHANGE TEXT
 *     fanout receive EXCHANGE
 */
#include <stdio.h>
#include <string.h>
#include <warren/warren.h>

static void send_text(warren_process *process, const warren_exchange *exchange, const char *text,
                      warren_error *error) {
    const warren_publisher_options options = {.exchange = exchange};
    warren_publisher *publisher = warren_publisher_open(process, "", &options, error);
    if (warren_publish(publisher, NULL, warren_message_from_text(text), NULL, error))
        warren_publisher_flush(publisher, error);
}

static void print(warren_delivery *delivery, void *state) {
    puts(warren_message_data(warren_delivery_message(delivery)));
    fflush(stdout);
}

/* A subscriber that names no queue gets a private one. A fanout exchange ignores the pattern. */
static void receive(warren_process *process, const warren_exchange *exchange, warren_error *error) {
    const warren_subscriber_options options = {.exchange = exchange};
    if (warren_subscriber_open(process, "", print, &options, error) &&
        warren_process_stop_on_signals(process, error)) {
        fputs("ready\n", stderr);
        warren_process_run(process, error);
    }
}

int main(int argc, char **argv) {
    const bool sends = argc == 4 && strcmp(argv[1], "send") == 0;
    if (!sends && !(argc == 3 && strcmp(argv[1], "receive") == 0)) {
        fputs("usage: fanout send EXCHANGE TEXT\n"
              "       fanout receive EXCHANGE\n",
              stderr);
        return 2;
    }

    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, NULL, &error);
    warren_process *process = warren_process_open(node, "fanout", NULL, &error);
    const warren_exchange_options settings = {.type = "fanout", .transient = true};
    warren_exchange *exchange = warren_exchange_define(node, argv[2], &settings, &error);
    if (exchange && sends)
        send_text(process, exchange, argv[3], &error);
    else if (exchange)
        receive(process, exchange, &error);

    if (error.kind != WARREN_OK)
        fprintf(stderr, "fanout: %s\n", error.message);
    warren_node_close(node);
    return error.kind != WARREN_OK;
}
