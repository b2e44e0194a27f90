/*
 * Workers share a queue of tasks. A task takes a second for each dot in its text.
 *
 *     work_queue send QUEUE quorum|classic TEXT
 *     work_queue receive QUEUE quorum|classic
 *
 * A task survives a restart of the broker. If its worker dies, another one gets it.
 */
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <warren/warren.h>

static void send_task(warren_process *process, const warren_queue *queue, const char *text,
                      warren_error *error) {
    const warren_publisher_options options = {.queue = queue, .persistent = true};
    warren_publisher *publisher = warren_publisher_open(process, NULL, &options, error);
    if (warren_publish(publisher, NULL, warren_message_from_text(text), NULL, error))
        warren_publisher_flush(publisher, error);
}

/* Warren acknowledges the task when this returns. Heartbeats go on while it blocks. */
static void work(warren_delivery *delivery, void *state) {
    const char *task = warren_message_data(warren_delivery_message(delivery));
    for (const char *dot = strchr(task, '.'); dot; dot = strchr(dot + 1, '.'))
        sleep(1);
    puts(task);
    fflush(stdout);
}

static void receive(warren_process *process, const warren_queue *queue, warren_error *error) {
    /* With a prefetch of 1, the next task goes to a worker that is free. */
    const warren_subscriber_options options = {.queue = queue, .prefetch = 1};
    if (warren_subscriber_open(process, NULL, work, &options, error) &&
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
    };
    if (!(sends || receives) || !(settings.quorum || strcmp(argv[3], "classic") == 0)) {
        fputs("usage: work_queue send QUEUE quorum|classic TEXT\n"
              "       work_queue receive QUEUE quorum|classic\n",
              stderr);
        return 2;
    }

    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, NULL, &error);
    warren_process *process = warren_process_open(node, "work_queue", NULL, &error);
    warren_queue *queue = warren_queue_open(node, WARREN_FOREIGN_QUEUE, argv[2], &settings, &error);
    if (queue && sends)
        send_task(process, queue, argv[4], &error);
    else if (queue)
        receive(process, queue, &error);

    if (error.kind != WARREN_OK)
        fprintf(stderr, "work_queue: %s\n", error.message);
    warren_node_close(node);
    return error.kind != WARREN_OK;
}
