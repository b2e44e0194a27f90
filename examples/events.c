/* Emits three events and receives the two that are about orders. */
#include <stdio.h>
#include <warren/warren.h>

static void print_event(warren_delivery *event, void *process) {
    static int count;
    printf("%s from %s: order %lld\n", warren_event_type(event), warren_event_origin(event),
           json_integer_value(warren_delivery_json(event)));
    if (++count == 2)
        warren_process_stop(process);
}

int main(void) {
    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, NULL, &error);
    warren_process *process = warren_process_open(node, "shop", NULL, &error);
    warren_event_subscriber_open(process, &(warren_event_filter){.type = "order"}, print_event,
                                 &(warren_subscriber_options){.state = process}, &error);

    warren_publisher *events = warren_event_publisher_open(process, NULL, &error);
    warren_emit_json(events, "order.placed", json_integer(7), NULL, &error);
    warren_emit_json(events, "stock.low", json_string("kettle"), NULL, &error);
    warren_emit_json(events, "order.paid", json_integer(7), NULL, &error);
    warren_publisher_flush(events, &error);

    if (error.kind == WARREN_OK)
        warren_process_run(process, &error);
    else
        fprintf(stderr, "events: %s\n", error.message);
    warren_node_close(node);
    return error.kind != WARREN_OK;
}
