/* Tells a service's workers which calls a client has cancelled. The I/O thread owns the notice. */
#include "endpoints/rpc/client/call_cancel.h"

#include "core/container.h"
#include "core/headers.h"
#include "endpoints/control/control_bus.h"
#include "endpoints/dialects/warren.h"
#include "endpoints/rpc/client/call.h"

enum { MOST_IDS = 1000 };

void cancel_notice_send(warren_rpc_client *client) {
    struct cancel_notice *notice = &client->notice;
    deferred_cancel(&notice->send);
    if (!notice->ids)
        return;
    warren_message *message = warren_message_from_json(notice->ids);
    warren_message_set_header(message, HEADER_NOTICE, NOTICE_CANCEL);
    warren_message_set_header_integer(message, HEADER_REPLY_BY,
                                      reply_by_for(notice->latest_deadline));
    dialect_encode_reply_to(message, reply_queue_declaration(client->replies)->queue);
    *notice = (struct cancel_notice){0};
    struct control_bus *bus = control_bus_of(client->sender.node, NULL);
    if (bus)
        control_bus_send(bus, client->queue, message);
    else
        warren_message_release(message);
}

static void on_end_of_turn(struct deferred_call *deferred) {
    cancel_notice_send(CONTAINER_OF(deferred, warren_rpc_client, notice.send));
}

void cancel_notice_add(const struct call *call) {
    struct cancel_notice *notice = &call->client->notice;
    if (!call->send.was_published)
        return;
    if (!notice->ids)
        notice->ids = json_array();
    json_array_append_new(notice->ids, json_string(dialect_correlation_text(call->send.message)));
    if (call->deadline > notice->latest_deadline)
        notice->latest_deadline = call->deadline;
    notice->send.run = on_end_of_turn;
    loop_defer(call_loop(call), &notice->send);
    if (json_array_size(notice->ids) == MOST_IDS)
        cancel_notice_send(call->client);
}
