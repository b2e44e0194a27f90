/* Streams: packets, JSON or binary, that flow along a route of an exchange point.
 *
 * A route is a dotted key; in a route expression, `*` stands for one word and `#` for any number.
 * Packets reach those who listen as they pass, unless the route is retained (retention.h): then the
 * broker also keeps them, and any number of readers can replay them. The endpoints are a publisher
 * and a subscriber, which flush, pull, settle, pause and close as any others do. */
#ifndef WARREN_STREAM_H
#define WARREN_STREAM_H

#include <warren/publisher.h>
#include <warren/retention.h>
#include <warren/subscriber.h>

WARREN_BEGIN_API

/* ---- Sending ---- */

typedef struct warren_stream_publisher_options {
    const char *point;     /* Default "data". For a handle, use `publisher.exchange`. */
    const char *stream_id; /* Tells its packets from others on the route. Default: the route. */
    const warren_retention *retention;  /* Retains the route as it opens. */
    warren_publisher_options publisher; /* As for any publisher, such as `packed`. */
    WARREN_RESERVED;
} warren_stream_publisher_options;

/* New: a publisher for warren_stream_send and its like. `route` has no wildcards. Close it with
 * warren_publisher_close. */
warren_publisher *warren_stream_publisher_open(warren_process *process, const char *route,
                                               const warren_stream_publisher_options *options,
                                               warren_error *error);

/* As warren_publish and its like; each takes its packet. */
bool warren_stream_send(warren_publisher *publisher, warren_message *packet,
                        const warren_publish_options *options, warren_error *error);
bool warren_stream_send_json(warren_publisher *publisher, json_t *value,
                             const warren_publish_options *options, warren_error *error);
warren_future *warren_stream_send_future(warren_publisher *publisher, warren_message *packet,
                                         const warren_publish_options *options,
                                         warren_error *error);

/* ---- Reading ---- */

typedef enum warren_stream_start {
    WARREN_LIVE,       /* Packets as they pass, with no offsets. The rest read what is retained. */
    WARREN_FROM_FIRST, /* The oldest packet that is still kept. */
    WARREN_FROM_LAST,  /* The newest, and any that the broker stored in one batch with it. */
    WARREN_FROM_NEXT,  /* The next packet that is sent. */
    /* The packet at `offset`: to resume, one more than that of the last one handled. If that is
     * past the end, the reader sees nothing until the stream gets there. */
    WARREN_FROM_OFFSET,
    WARREN_FROM_TIME, /* The first packet that was stored at `time_seconds` or later. */
} warren_stream_start;

typedef struct warren_stream_subscriber_options {
    const char *point;        /* Default "data". For a handle, use `subscriber.exchange`. */
    warren_stream_start from; /* Default WARREN_LIVE. */
    int64_t offset;           /* For WARREN_FROM_OFFSET. */
    int64_t time_seconds;     /* Since the epoch. */
    /* Its `queue` may be a retained queue of your own, to which `from` then applies. */
    warren_subscriber_options subscriber;
    WARREN_RESERVED;
} warren_stream_subscriber_options;

/* New. `route` is an expression, or NULL to start with none.
 *
 * With `from`, it reads the stream that is retained for `route`, and keeps its place across pauses
 * and lost connections. A plain route that is not retained yet is retained from now on; an
 * expression with wildcards is WARREN_NOT_FOUND. */
warren_subscriber *warren_stream_subscriber_open(warren_process *process, const char *route,
                                                 warren_delivery_handler *handler,
                                                 const warren_stream_subscriber_options *options,
                                                 warren_error *error);

/* As warren_subscribe and warren_unsubscribe. A NULL `point` is the subscriber's own. The reader of
 * a retained route stays with that route. */
bool warren_stream_subscribe(warren_subscriber *subscriber, const char *point, const char *route,
                             warren_error *error);
bool warren_stream_unsubscribe(warren_subscriber *subscriber, const char *point, const char *route,
                               warren_error *error);

/* ---- A stream subscriber's delivery ---- */

/* Each is borrowed from it. */
const char *warren_packet_point(const warren_delivery *packet);
const char *warren_packet_route(const warren_delivery *packet);
const char *warren_packet_stream_id(const warren_delivery *packet);

/* Its place in the retained stream, counted from 0, or -1 if it was not read from one. All but the
 * last packet of a pack have one less, which in the stream's first pack is -1 too, so that resuming
 * after any of them loses none. */
int64_t warren_packet_offset(const warren_delivery *packet);

WARREN_END_API

#endif
