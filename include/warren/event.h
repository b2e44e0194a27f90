/* Events, which say what happened (a type and a sub type) and where (an origin and its type).
 *
 * Types and sub types are dotted paths. A type's prefixes are its super types, so an `order.placed`
 * is also an `order`. Each of the four values may hold any UTF-8, but together they must fit in a
 * routing key. The endpoints are an ordinary publisher and subscriber, so you flush, pull, settle,
 * pause and close them in the same way. */
#ifndef WARREN_EVENT_H
#define WARREN_EVENT_H

#include <warren/publisher.h>
#include <warren/subscriber.h>

WARREN_BEGIN_API

/* ---- Emitting ---- */

typedef struct warren_event_publisher_options {
    const char *origin;      /* Default: the process's name. A basic publisher has none. */
    const char *origin_type; /* Default: none. */
    warren_publisher_options publisher; /* General options, such as `persistent`. */
    WARREN_RESERVED;
} warren_event_publisher_options;

typedef struct warren_emit_options {
    const char *sub_type;           /* A dotted path. Default: none. */
    const char *origin;             /* Default: the publisher's origin. "" means none. */
    const char *origin_type;        /* Default: the publisher's origin type. "" means none. */
    warren_publish_options publish; /* The options of warren_publish. */
    WARREN_RESERVED;
} warren_emit_options;

/* Returns a new publisher for the functions below. Close it with warren_publisher_close. */
warren_publisher *warren_event_publisher_open(warren_process *process,
                                              const warren_event_publisher_options *options,
                                              warren_error *error);

/* Emit an event, in the same way as warren_publish and its variants. Each takes its message. The
 * event gets the current time and the conversation's actor. It gets a new id, unless you gave the
 * message one. */
bool warren_emit(warren_publisher *publisher, const char *type, warren_message *message,
                 const warren_emit_options *options, warren_error *error);
bool warren_emit_json(warren_publisher *publisher, const char *type, json_t *value,
                      const warren_emit_options *options, warren_error *error);
warren_future *warren_emit_future(warren_publisher *publisher, const char *type,
                                  warren_message *message, const warren_emit_options *options,
                                  warren_error *error);

/* ---- Subscribing ---- */

/* An event matches if it matches every field. NULL matches any value, and "" matches only an absent
 * value. */
typedef struct warren_event_filter {
    const char *type; /* Matches this type, and every type that has it as a super type. */
    bool exact;       /* Matches only `type` itself. */
    /* The only field with wildcards. The word `*` matches one word, and `#` matches any number of
     * words. The words `\*` and `\#` match the literal characters. One `#` is allowed, or two with
     * `exact`. In any other field a wildcard is ordinary text, and is logged as a likely
     * mistake. */
    const char *sub_type;
    const char *origin;      /* Matches exactly this origin. */
    const char *origin_type; /* Matches exactly this origin type. */
    /* Matches no event, and cannot be combined with another field. Use it for a subscriber that
     * adds its filters later, or that shares a queue that already has them. */
    bool nothing;
    WARREN_RESERVED;
} warren_event_filter;

/* Returns a new event subscriber. If `filter` is NULL or sets no field, it matches every event.
 *
 * On a named queue, filters belong to the queue. An event that matches any of them goes to one of
 * the queue's subscribers, even if a different subscriber added that filter. Warren does not filter
 * the event again or drop it. */
warren_subscriber *warren_event_subscriber_open(warren_process *process,
                                                const warren_event_filter *filter,
                                                warren_delivery_handler *handler,
                                                const warren_subscriber_options *options,
                                                warren_error *error);

/* Add or remove a filter, like warren_subscribe and warren_unsubscribe. An event that matches
 * several filters is delivered once. */
bool warren_event_subscribe(warren_subscriber *subscriber, const warren_event_filter *filter,
                            warren_error *error);
bool warren_event_unsubscribe(warren_subscriber *subscriber, const warren_event_filter *filter,
                              warren_error *error);

/* ---- An event subscriber's delivery ---- */

/* Each result is borrowed from the delivery, and is "" if the event has no such value. */
const char *warren_event_type(const warren_delivery *event);
const char *warren_event_sub_type(const warren_delivery *event);
const char *warren_event_origin(const warren_delivery *event);
const char *warren_event_origin_type(const warren_delivery *event);
const char *warren_event_id(const warren_delivery *event);
const char *warren_event_actor(const warren_delivery *event);

/* Returns when the event was emitted, since the epoch, or 0 if it has no timestamp. */
int64_t warren_event_time_seconds(const warren_delivery *event);

WARREN_END_API

#endif
