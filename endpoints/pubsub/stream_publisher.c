/* A publisher to one route, which marks each packet with its stream id. Any thread. */
#include "core/error.h"
#include "core/headers.h"
#include "endpoints/pubsub/publisher.h"
#include "endpoints/send/outgoing.h"
#include "exchange/route.h"

#include <warren/stream.h>

struct stream_publisher {
    warren_publisher publisher;
    char stream_id[NAME_SIZE]; /* Empty if it is the route, which needs no header. */
    bool retains;
};

static const struct publisher_kind stream_publisher = {
    .name = "a stream publisher",
    .message_kind = WARREN_PACKET,
    .exchange_kind = WARREN_POINT,
    .size = sizeof(struct stream_publisher),
};

static bool check_names(const char *route, const char *stream_id, warren_error *error) {
    if (!name_check(route, "route", error))
        return false;
    if (route_has_wildcard(route))
        return error_set(error, WARREN_INVALID,
                         "\"%s\" has a wildcard, but a packet takes one route", route);
    return !stream_id || name_check(stream_id, "stream id", error);
}

warren_publisher *warren_stream_publisher_open(warren_process *process, const char *route,
                                               const warren_stream_publisher_options *options,
                                               warren_error *error) {
    static const warren_stream_publisher_options defaults;
    options = options ? options : &defaults;
    warren_exchange point = {0};
    if (!process_on_node_given(process, error) || !options_known(options, error) ||
        !check_names(route, options->stream_id, error) ||
        !point_choose(&point.declaration, process->node, options->point,
                      options->publisher.exchange, error))
        return NULL;
    point.is_foreign = options->publisher.exchange && options->publisher.exchange->is_foreign;
    warren_publisher_options to_point = options->publisher;
    to_point.exchange = &point;
    warren_publisher *publisher =
        publisher_open(process, &stream_publisher, route, &to_point, error);
    if (!publisher)
        return NULL;
    ((struct stream_publisher *)publisher)->retains = options->retention != NULL;
    if (options->stream_id)
        text_format(((struct stream_publisher *)publisher)->stream_id, NAME_SIZE, "%s",
                    options->stream_id);
    if (!options->retention ||
        route_retain(process->node, &point.declaration, route, options->retention, error))
        return publisher;
    warren_publisher_close(publisher);
    return NULL;
}

static bool send_packet(warren_publisher *publisher, warren_message *packet,
                        const warren_publish_options *options, warren_future **future,
                        warren_error *error) {
    if (!publisher_is(publisher, &stream_publisher, error)) {
        warren_message_release(packet);
        return false;
    }
    const char *stream_id = ((const struct stream_publisher *)publisher)->stream_id;
    /* Another program may retain the route. Forwarding to one that none retains has always worked.
     */
    const bool is_checked =
        ((const struct stream_publisher *)publisher)->retains || (packet && !packet->travelled);
    packet = message_for_sending(packet);
    if (is_checked && fields_have_stored_decimal(packet->headers))
        message_set_fault(
            packet, WARREN_INVALID,
            "a header is a decimal, which RabbitMQ cannot store in a retained stream");
    if (*stream_id && !(packet->is_exact && field_find(packet->headers, HEADER_STREAM_ID))) {
        outgoing_warn_of_header(publisher->sender.process, packet, HEADER_STREAM_ID);
        warren_message_set_header(packet, HEADER_STREAM_ID, stream_id);
    }
    return publisher_send(publisher, NULL, packet, options, future, error);
}

bool warren_stream_send(warren_publisher *publisher, warren_message *packet,
                        const warren_publish_options *options, warren_error *error) {
    return send_packet(publisher, packet, options, NULL, error);
}

bool warren_stream_send_json(warren_publisher *publisher, json_t *value,
                             const warren_publish_options *options, warren_error *error) {
    return send_packet(publisher, warren_message_from_json(value), options, NULL, error);
}

warren_future *warren_stream_send_future(warren_publisher *publisher, warren_message *packet,
                                         const warren_publish_options *options,
                                         warren_error *error) {
    warren_future *future = NULL;
    send_packet(publisher, packet, options, &future, error);
    return future;
}
