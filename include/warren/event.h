/* Events: what happened (a type and a sub type) and where (an origin and its type).
 *
 * Types and sub types are dotted paths, and a type's super types are its prefixes: an
 * `order.placed` is an `order`. Any of the four values may hold any UTF-8; together they must fit a
 * routing key. The endpoints are a publisher and a subscriber, which flush, pull, settle, pause and
 * close as any others do. */
#ifndef WARREN_EVENT_H
#define WARREN_EVENT_H

#include <warren/publisher.h>
#include <warren/subscriber.h>

WARREN_BEGIN_API

/* ---- Emitting ---- */

typedef struct warren_event_publisher_options {
    const char *origin;      /* Default: the process's name. A basic publisher has none. */
    const char *origin_type; /* Default: none. */
    warren_publisher_options publisher; /* As for any publisher, such as `persistent`. */
    WARREN_RESERVED;
} warren_event_publisher_options;

typedef struct warren_emit_options {
    const char *sub_type;           /* A dotted path. Default: none. */
    const char *origin;             /* Default, for both: the publisher's. "" is none. */
    const char *origin_type;        /* Likewise. */
    warren_publish_options publish; /* As for any message. */
    WARREN_RESERVED;
} warren_emit_options;

/* New: a publisher for warren_emit and its like. Close it with warren_publisher_close. */
warren_publisher *warren_event_publisher_open(warren_process *process,
                                              const warren_event_publisher_options *options,
                                              warren_error *error);

/* As warren_publish and its like; each takes its message. The event gets the
 * time, the conversation's actor, and a new id unless you gave the message one. */
bool warren_emit(warren_publisher *publisher, const char *type, warren_message *message,
                 const warren_emit_options *options, warren_error *error);
bool warren_emit_json(warren_publisher *publisher, const char *type, json_t *value,
                      const warren_emit_options *options, warren_error *error);
warren_future *warren_emit_future(warren_publisher *publisher, const char *type,
                                  warren_message *message, const warren_emit_options *options,
                                  warren_error *error);

/* ---- Subscribing ---- */

/* An event matches if it meets every field. NULL is any value, and "" is none. */
typedef struct warren_event_filter {
    const char *type; /* This type, and every type that it is a super type of. */
    bool exact;       /* This type alone. */
    /* The only field with wildcards: the word `*` is one word and `#` is any number. The words `\*`
     * and `\#` stand for the characters. One `#` is allowed, or two with `exact`. In any other
     * field such a word is plain text, which is logged as a likely mistake. */
    const char *sub_type;
    const char *origin;      /* Exactly this origin. */
    const char *origin_type; /* Exactly this type of origin. */
    /* Matches no event, and goes with no other field. For a subscriber that adds its filters later,
     * or shares a queue that has them. */
    bool nothing;
    WARREN_RESERVED;
} warren_event_filter;

/* New. A `filter` that is NULL or has no fields matches every event.
 *
 * On a shared queue the filters of all sharers add up: each event that matches any of them goes to
 * one sharer, whichever filter that one asked for. None is dropped on the way. */
warren_subscriber *warren_event_subscriber_open(warren_process *process,
                                                const warren_event_filter *filter,
                                                warren_delivery_handler *handler,
                                                const warren_subscriber_options *options,
                                                warren_error *error);

/* As warren_subscribe and warren_unsubscribe. An event that matches several filters comes once. */
bool warren_event_subscribe(warren_subscriber *subscriber, const warren_event_filter *filter,
                            warren_error *error);
bool warren_event_unsubscribe(warren_subscriber *subscriber, const warren_event_filter *filter,
                              warren_error *error);

/* ---- An event subscriber's delivery ---- */

/* Each is borrowed from it, and "" if the event has none. */
const char *warren_event_type(const warren_delivery *event);
const char *warren_event_sub_type(const warren_delivery *event);
const char *warren_event_origin(const warren_delivery *event);
const char *warren_event_origin_type(const warren_delivery *event);
const char *warren_event_id(const warren_delivery *event);
const char *warren_event_actor(const warren_delivery *event);

/* When it was emitted, since the epoch, or 0 if it does not say. */
int64_t warren_event_time_seconds(const warren_delivery *event);

WARREN_END_API

#endif
