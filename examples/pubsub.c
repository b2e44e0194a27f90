/* Publishes three readings and receives the two that match a pattern. */
#include <stdio.h>
#include <warren/warren.h>

static void print_reading(warren_delivery *delivery, void *process) {
    static int count;
    printf("%s: %g\n", warren_delivery_topic(delivery),
           json_number_value(warren_delivery_json(delivery)));
    if (++count == 2)
        warren_process_stop(process);
}

int main(void) {
    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, NULL, &error);
    warren_process *process = warren_process_open(node, "weather", NULL, &error);
    warren_subscriber_open(process, "*.temperature", print_reading,
                           &(warren_subscriber_options){.state = process}, &error);

    warren_publisher *publisher = warren_publisher_open(process, NULL, NULL, &error);
    warren_publish_json(publisher, "oslo.temperature", json_real(-3.5), NULL, &error);
    warren_publish_json(publisher, "oslo.wind", json_real(12), NULL, &error);
    warren_publish_json(publisher, "lima.temperature", json_real(24), NULL, &error);
    warren_publisher_flush(publisher, &error); /* The broker has confirmed all three. */

    if (error.kind == WARREN_OK)
        warren_process_run(process, &error);
    else
        fprintf(stderr, "pubsub: %s\n", error.message);
    warren_node_close(node);
    return error.kind != WARREN_OK;
}
