/* Streams: flows of JSON or binary packets along a route of an exchange point.
 *
 * A route is a dotted routing key. In a route expression, `*` matches one word and `#` matches any
 * number of words. By default, a packet reaches only the subscribers that are listening when it is
 * sent. If the route is retained (retention.h), the broker also stores its packets, and any number
 * of subscribers can replay them. The endpoints are an ordinary publisher and subscriber, so you
 * flush, pull, settle, pause and close them in the same way. */
#ifndef WARREN_STREAM_H
#define WARREN_STREAM_H

#include <warren/publisher.h>
#include <warren/retention.h>
#include <warren/subscriber.h>

WARREN_BEGIN_API

/* ---- Sending ---- */

typedef struct warren_stream_publisher_options {
    /* The exchange point. Default "data". To pass a handle instead, use `publisher.exchange`. */
    const char *point;
    /* Distinguishes this publisher's packets from others on the route. Default: the route. */
    const char *stream_id;
    const warren_retention *retention;  /* If set, opening the publisher retains the route. */
    warren_publisher_options publisher; /* General options, such as `packed`. */
    WARREN_RESERVED;
} warren_stream_publisher_options;

/* Returns a new publisher for the functions below. `route` must have no wildcards. Close the
 * publisher with warren_publisher_close. */
warren_publisher *warren_stream_publisher_open(warren_process *process, const char *route,
                                               const warren_stream_publisher_options *options,
                                               warren_error *error);

/* Send a packet, in the same way as warren_publish and its variants. Each takes its packet. */
bool warren_stream_send(warren_publisher *publisher, warren_message *packet,
                        const warren_publish_options *options, warren_error *error);
bool warren_stream_send_json(warren_publisher *publisher, json_t *value,
                             const warren_publish_options *options, warren_error *error);
warren_future *warren_stream_send_future(warren_publisher *publisher, warren_message *packet,
                                         const warren_publish_options *options,
                                         warren_error *error);

/* ---- Reading ---- */

typedef enum warren_stream_start {
    WARREN_LIVE, /* Live packets only, with no offsets. The other values read a retained stream. */
    WARREN_FROM_FIRST, /* The oldest packet that is still stored. */
    WARREN_FROM_LAST,  /* The newest packet, and any that the broker stored in the same batch. */
    WARREN_FROM_NEXT,  /* The next packet that is sent. */
    /* The packet at `offset`. To resume, use the offset of the last packet that you handled, plus
     * one. If that is past the end, the subscriber gets nothing until the stream reaches it. */
    WARREN_FROM_OFFSET,
    WARREN_FROM_TIME, /* The first packet that was stored at `time_seconds` or later. */
} warren_stream_start;

typedef struct warren_stream_subscriber_options {
    /* The exchange point. Default "data". To pass a handle instead, use `subscriber.exchange`. */
    const char *point;
    warren_stream_start from; /* Default WARREN_LIVE. */
    int64_t offset;           /* For WARREN_FROM_OFFSET. */
    int64_t time_seconds;     /* For WARREN_FROM_TIME. Since the epoch. */
    /* General options. Their `queue` may be your own retained queue, and `from` then applies to
     * it. */
    warren_subscriber_options subscriber;
    WARREN_RESERVED;
} warren_stream_subscriber_options;

/* Returns a new stream subscriber. `route` is an expression, or NULL to start with none.
 *
 * With `from`, the subscriber reads the retained stream of `route`, and keeps its position across
 * pauses and lost connections. If a plain route is not retained yet, this starts to retain it. If
 * an expression with wildcards is not retained, this fails with WARREN_NOT_FOUND. */
warren_subscriber *warren_stream_subscriber_open(warren_process *process, const char *route,
                                                 warren_delivery_handler *handler,
                                                 const warren_stream_subscriber_options *options,
                                                 warren_error *error);

/* Add or remove a route expression, like warren_subscribe and warren_unsubscribe. A NULL `point`
 * means the subscriber's own point. A subscriber that reads a retained stream cannot change its
 * route. */
bool warren_stream_subscribe(warren_subscriber *subscriber, const char *point, const char *route,
                             warren_error *error);
bool warren_stream_unsubscribe(warren_subscriber *subscriber, const char *point, const char *route,
                               warren_error *error);

/* ---- A stream subscriber's delivery ---- */

/* Each result is borrowed from the delivery. */
const char *warren_packet_point(const warren_delivery *packet);
const char *warren_packet_route(const warren_delivery *packet);
const char *warren_packet_stream_id(const warren_delivery *packet);

/* Returns the packet's offset in its retained stream, from 0, or -1 if it was not read from one.
 *
 * The packets of one pack share an offset. The last of them reports it, and the others report one
 * less, so that resuming after any of them loses nothing. In the stream's first pack, one less is
 * -1. */
int64_t warren_packet_offset(const warren_delivery *packet);

WARREN_END_API

#endif
