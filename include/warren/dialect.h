/* Calls in another framework's convention. Give a dialect to a client or a server, as in
 * `{.dialect = warren_plain_dialect()}`, and call or serve as usual. The service's name is then
 * the other framework's, outside the node's space. */
#ifndef WARREN_DIALECT_H
#define WARREN_DIALECT_H

#include <warren/exchange.h>
#include <warren/message.h>

WARREN_BEGIN_API

/* ---- Writing a dialect ---- */

/* Where a service is at the broker. It starts as a queue with the service's name. A server creates
 * whatever is missing, as durable, and uses the rest as it is. */
typedef struct warren_service_location {
    char service[WARREN_NAME_MAX + 1];  /* The service's name. */
    char queue[WARREN_NAME_MAX + 1];    /* The whole name of the queue that its workers share. */
    char exchange[WARREN_NAME_MAX + 1]; /* The exchange that calls go through. Starts as "". */
    const char *exchange_type;          /* That exchange's type. Starts as "topic". */
    char pattern[WARREN_NAME_MAX + 1];  /* Binds the queue to it. Starts as the service's name. */
    /* Replies go through that exchange too, with the request's reply_to as their key. */
    bool routes_replies;
    /* A one-way call creates the queue if it is missing, so that the request waits for a worker. */
    bool one_way_creates_queue;
} warren_service_location;

/* One request or reply, to be translated in place between Warren's convention and the dialect's.
 *
 * In Warren's convention, a request has its operation in the property `type` and its arguments as
 * its body. Without `reply_to`, it wants no reply. A reply has its request's `correlation_id`,
 * which a dialect must keep too. Its body is the result, or for a failure
 * {"code": 500, "name": "…", "message": "…", "details": …}. A request that does not reach its
 * handler may fail with the name "unknown_operation", "bad_arguments" or "deadline_passed". */
typedef struct warren_translation {
    const char *service;     /* The service's name. */
    warren_message *message; /* Change its properties, headers or body. */
    json_t *body;            /* Set this to replace the body by JSON. Warren takes it. */
    /* The route that a request came by, or that the message will take. You may change it. */
    char exchange[WARREN_NAME_MAX + 1];
    char key[WARREN_NAME_MAX + 1]; /* The routing key of that route. */
    void *state;                   /* The dialect's `state`. */

    /* For a request: its deadline since the epoch, or 0. decode_request may set it. */
    int64_t deadline_ms;
    /* decode_request may set this to the time before which the request must not run. */
    int64_t not_before_ms;
    /* decode_request may set this to an array of arguments, which Warren takes. They get the names
     * in the operation's `params`, in order, and join the named ones in the body. */
    json_t *positional;

    /* For a reply: its request, as it was on the wire. It may be one that could not be decoded. */
    warren_message *request;
    bool is_failure; /* The reply is a failure. decode_reply sets this and the next two. */
    bool has_more;   /* More replies follow. A call fails if two of them have a result. */
    bool is_empty;   /* This one has no result: it only reports progress, or the end. */
    /* For a request that decode_request refused, encode_reply may set `has_more` to send the
     * failure once more. This counts those replies, from 0. */
    size_t reply_index;
} warren_translation;

/* Translates one message. To refuse it, write `return warren_error_set(error, ...)`, and name what
 * the dialect cannot carry. The caller gets that error. It may run on any thread, including the
 * node's I/O thread, so it must not block, or call Warren except to read and change messages. */
typedef bool warren_translator(warren_translation *translation, warren_error *error);

/* Returns the message's body as a new JSON value, to go inside the dialect's own JSON. An empty
 * body is null, and text is a string. Any other body that is not JSON is an error. */
json_t *warren_translation_value(const warren_translation *translation, warren_error *error);

/* Changes `location` to the dialect's. It may refuse the name, as a translator does. */
typedef bool warren_locator(warren_service_location *location, void *state, warren_error *error);

/* A wire convention for calls. An endpoint copies it. A function that is NULL changes nothing. */
typedef struct warren_dialect {
    const char *name;                  /* For error messages. Required. */
    void *state;                       /* Passed to the functions. */
    warren_locator *locate;            /* Runs when a client or a server opens. */
    warren_translator *encode_request; /* In a client, after the interceptors. */
    warren_translator *decode_request; /* In a server, before the interceptors. */
    warren_translator *encode_reply;   /* In a server, after the interceptors. */
    warren_translator *decode_reply;   /* In a client, before the interceptors. */
    /* Whether a request is gzip or deflate although its content encoding does not say so. Warren
     * then inflates it before decode_request. */
    bool (*is_compressed)(const warren_message *request, void *state);
    /* Its callers never use a correlation id twice. So a `transactional` operation takes that for
     * the id of a request that has no message id. */
    bool unique_correlation_ids;
    uint64_t reserved[11]; /* See WARREN_RESERVED. */
} warren_dialect;

/* ---- The dialects that come with Warren ---- */

/* Bare request and reply, as in RabbitMQ's tutorial and in Spring AMQP. The service is a queue. */
const warren_dialect *warren_plain_dialect(void);

/* Celery's protocol 2 in JSON, with the rpc:// result backend. The service is a queue, such as
 * "celery", and an operation is a task. */
const warren_dialect *warren_celery_dialect(void);

/* NestJS's RabbitMQ transport. The service is a queue, and an operation is a pattern. An event is
 * a call with `one_way`. */
const warren_dialect *warren_nest_dialect(void);

/* Nameko's RPC in JSON. The service is a Nameko service, and an operation is a method. */
const warren_dialect *warren_nameko_dialect(void);

/* Returns a new handle on the exchange for the events that a Nameko service dispatches. Give it to
 * a publisher or a subscriber. An event's type is its topic. */
warren_exchange *warren_nameko_events_open(warren_node *node, const char *service,
                                           warren_error *error);

WARREN_END_API

#endif
