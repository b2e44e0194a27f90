/* The back office makes no calls: it receives events and replays the sales stream. Main thread. */
#include "shop.h"

#include <inttypes.h>

enum { TIMEOUT_MS = 20000, REMEMBERED_IDS = 1000 };

warren_subscriber *office_open(warren_node *node, warren_error *error) {
    warren_stream_delete(node, NULL, SALES_ROUTE, NULL); /* An earlier run may have left it. */
    if (!warren_stream_retain(node, NULL, SALES_ROUTE, NULL, error))
        return NULL;
    const warren_event_filter refusals = {.type = "sale.refused", .origin = "stock"};
    return warren_event_subscriber_open(warren_basic(node), &refusals, NULL, NULL, error);
}

bool office_print_refusals(warren_process *process, warren_subscriber *refusals, int count,
                           warren_error *error) {
    warren_delivery *event = NULL;
    for (; count > 0 && (event = warren_pull(refusals, TIMEOUT_MS, error)); count--) {
        say(process, "hears %s (%s) from %s, on behalf of %s", warren_event_type(event),
            warren_event_sub_type(event), warren_event_origin(event), warren_event_actor(event));
        warren_ack(event);
    }
    return count == 0;
}

bool office_print_sales(warren_process *process, int count, warren_error *error) {
    /* An outbox may send a sale twice, with the same id. */
    const warren_stream_subscriber_options replay = {
        .from = WARREN_FROM_FIRST, .subscriber.dispatch.remembered_ids = REMEMBERED_IDS};
    warren_subscriber *sales =
        warren_stream_subscriber_open(process, SALES_ROUTE, NULL, &replay, error);
    json_int_t revenue = 0;
    warren_delivery *sale = NULL;
    for (; count > 0 && (sale = warren_pull(sales, TIMEOUT_MS, error)); count--) {
        revenue += json_integer_value(json_object_get(warren_delivery_json(sale), "price"));
        say(process, "reads sale %" PRId64 ", %s, which makes %lld", warren_packet_offset(sale),
            (const char *)warren_message_data(warren_delivery_message(sale)), revenue);
        warren_ack(sale);
    }
    warren_subscriber_close(sales);
    return count == 0;
}
