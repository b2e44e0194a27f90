/* A subscriber to route expressions, or the reader of a retained stream. The consumer keeps a
 * reader's place. Any thread. */
#include "core/error.h"
#include "core/headers.h"
#include "endpoints/pubsub/subscriber.h"
#include "exchange/queue.h"
#include "exchange/route.h"

#include <warren/stream.h>

/* Unlike the sharers of a queue, readers take nothing from each other. */
enum { READER_PREFETCH = 256 };

struct stream_subscriber {
    warren_subscriber subscriber;
    bool is_tied; /* To one retained route, whose bindings are not this reader's to change. */
};

static const struct subscriber_kind stream_subscriber = {
    .name = "a stream subscriber",
    .message_kind = WARREN_PACKET,
    .exchange_kind = WARREN_POINT,
    .size = sizeof(struct stream_subscriber),
};

static bool check_start(const warren_stream_subscriber_options *options, warren_error *error) {
    const warren_queue *queue = options->subscriber.queue;
    if ((unsigned)options->from > WARREN_FROM_TIME)
        return error_set(error, WARREN_INVALID, "%d is not a place to start", (int)options->from);
    if (options->offset && options->from != WARREN_FROM_OFFSET)
        return error_set(error, WARREN_INVALID, "an offset needs .from = WARREN_FROM_OFFSET");
    if (options->time_seconds && options->from != WARREN_FROM_TIME)
        return error_set(error, WARREN_INVALID, "a time needs .from = WARREN_FROM_TIME");
    if (options->offset < 0 || options->time_seconds < 0)
        return error_set(error, WARREN_INVALID, "the offset or time to start from is negative");
    if (options->time_seconds > UINT32_MAX)
        return error_set(error, WARREN_INVALID, "the time to start from is not in seconds");
    if (options->from && (queue ? !queue->is_retained : options->subscriber.queue_name != NULL))
        return error_set(error, WARREN_INVALID,
                         "a shared queue keeps nothing to replay; only a retained one does");
    return true;
}

static struct stream_start start_of(const warren_stream_subscriber_options *options) {
    const struct stream_start starts[] = {
        [WARREN_LIVE] = {START_NEXT, 0},
        [WARREN_FROM_FIRST] = {START_FIRST, 0},
        [WARREN_FROM_LAST] = {START_LAST, 0},
        [WARREN_FROM_NEXT] = {START_NEXT, 0},
        [WARREN_FROM_OFFSET] = {START_OFFSET, options->offset},
        [WARREN_FROM_TIME] = {START_TIME, options->time_seconds},
    };
    return starts[options->from];
}

/* A reader may come before the writer, so it retains a plain route itself. A new stream for an
 * expression would look like a replay of the routes that it matches, and hold none of their past.
 * While the broker is away, the consumer waits for the queue instead. */
static bool find_stream(warren_node *node, const struct command *point, const char *route,
                        warren_error *error) {
    return !connection_is_up(&node->connection) ||
           (route_has_wildcard(route) ? route_check_retained(node, point, route, error)
                                      : route_retain(node, point, route, NULL, error));
}

warren_subscriber *warren_stream_subscriber_open(warren_process *process, const char *route,
                                                 warren_delivery_handler *handler,
                                                 const warren_stream_subscriber_options *options,
                                                 warren_error *error) {
    static const warren_stream_subscriber_options defaults;
    options = options ? options : &defaults;
    warren_exchange point = {0};
    if (!process_on_node_given(process, error) || !options_known(options, error) ||
        !check_start(options, error) || (route && !name_check(route, "route", error)) ||
        !point_choose(&point.declaration, process->node, options->point,
                      options->subscriber.exchange, error))
        return NULL;
    warren_subscriber_options plan = options->subscriber;
    plan.exchange = &point;
    const bool is_tied = options->from && !plan.queue;
    warren_queue *stream = NULL;
    if (is_tied && !(plan.queue = stream =
                         route_open_queue(process->node, &point.declaration, route, NULL, error)))
        return NULL;
    if (plan.queue && plan.queue->is_retained && !plan.prefetch && !plan.batch_handler)
        plan.prefetch = READER_PREFETCH;
    warren_subscriber *subscriber =
        subscriber_new(process, &stream_subscriber, handler, &plan, error);
    warren_queue_close(stream);
    if (!subscriber)
        return NULL;
    ((struct stream_subscriber *)subscriber)->is_tied = is_tied;
    if (consumer_reads_stream(&subscriber->listener.consumer))
        subscriber->listener.consumer.start = start_of(options);
    /* Only now, so that options which are refused leave no stream behind. */
    if (is_tied && !find_stream(process->node, &point.declaration, route, error)) {
        listener_release(&subscriber->listener);
        return NULL;
    }
    return subscriber_start(subscriber, route, error);
}

static bool change(warren_subscriber *subscriber, enum command_kind kind, const char *point,
                   const char *route, warren_error *error) {
    if (!subscriber_is(subscriber, &stream_subscriber, error) || !name_check(route, "route", error))
        return false;
    if (((const struct stream_subscriber *)subscriber)->is_tied)
        return error_set(error, WARREN_WRONG_STATE,
                         "the reader of a retained route stays with it; open another reader");
    struct command exchange = subscriber->exchange;
    return (!point || point_choose(&exchange, subscriber->listener.node, point, NULL, error)) &&
           subscriber_change(subscriber, kind, &exchange, route, error);
}

bool warren_stream_subscribe(warren_subscriber *subscriber, const char *point, const char *route,
                             warren_error *error) {
    return change(subscriber, COMMAND_BIND, point, route, error);
}

bool warren_stream_unsubscribe(warren_subscriber *subscriber, const char *point, const char *route,
                               warren_error *error) {
    return change(subscriber, COMMAND_UNBIND, point, route, error);
}

const char *warren_packet_point(const warren_delivery *packet) {
    const struct delivery *delivery = inner_delivery(packet);
    return delivery ? point_name(delivery->listener->node, delivery_exchange(delivery)) : NULL;
}

const char *warren_packet_route(const warren_delivery *packet) {
    return warren_delivery_topic(packet);
}

const char *warren_packet_stream_id(const warren_delivery *packet) {
    if (!packet)
        return NULL;
    const char *id =
        warren_message_header(inner_delivery(packet)->conversation.message, HEADER_STREAM_ID);
    return id ? id : warren_packet_route(packet);
}

int64_t warren_packet_offset(const warren_delivery *packet) {
    const struct delivery *delivery = inner_delivery(packet);
    /* Not the receipt's, which for a part is that of its whole pack. */
    int64_t offset = -1;
    if (delivery && consumer_reads_stream(&delivery->listener->consumer))
        warren_message_header_integer(delivery->arrived, HEADER_STREAM_OFFSET, &offset);
    return offset;
}
