/* The inside of a subscriber, on which event and stream subscribers are built too. Its listener's
 * rules say which thread owns what. */
#ifndef ENDPOINTS_PUBSUB_SUBSCRIBER_H
#define ENDPOINTS_PUBSUB_SUBSCRIBER_H

#include "endpoints/receive/listener.h"

#include <warren/interceptor.h>
#include <warren/subscriber.h>

/* What tells subscribers, event subscribers and stream subscribers apart. */
struct subscriber_kind {
    const char *name; /* As in "this is not an event subscriber". */
    warren_message_kind message_kind;
    warren_exchange_kind exchange_kind; /* Of its default exchange. */
    size_t size;                        /* Of a struct that starts with the subscriber. */
    const struct stage_type *decoder;   /* Optional: readies a delivery for its accessors. */
    const char *everything; /* Optional: its pattern for all messages, if that is not "#". */
};

struct warren_subscriber {
    warren_listener listener;
    const struct subscriber_kind *kind;
    warren_delivery_handler *handler; /* It has one of these two, unless it is pulled. */
    warren_batch_handler *batch_handler;
    void *state;
    bool is_json_only;
    char queue_name[NAME_SIZE]; /* As the user gave it; empty for a private queue. */
    struct command exchange;    /* Declares where its patterns apply. */
};

/* New, with the rest of `kind->size` zeroed. Next comes subscriber_start; until then
 * listener_release undoes it. */
warren_subscriber *subscriber_new(warren_process *process, const struct subscriber_kind *kind,
                                  warren_delivery_handler *handler,
                                  const warren_subscriber_options *options, warren_error *error);

/* Takes `subscriber` and returns it listening, or NULL. Both it and `pattern` may be NULL. */
warren_subscriber *subscriber_start(warren_subscriber *subscriber, const char *pattern,
                                    warren_error *error);

/* `kind` is COMMAND_BIND or COMMAND_UNBIND. `exchange` declares where the pattern applies. */
bool subscriber_change(warren_subscriber *subscriber, enum command_kind kind,
                       const struct command *exchange, const char *pattern, warren_error *error);

/* Checks that `subscriber` is there and of that kind. */
bool subscriber_is(const warren_subscriber *subscriber, const struct subscriber_kind *kind,
                   warren_error *error);

/* Requeues a claimed delivery whose handler did not start or could not finish. */
void subscriber_return_delivery(struct delivery *delivery);

static inline warren_subscriber *subscriber_of(warren_listener *listener) {
    return (warren_subscriber *)listener;
}

/* What users call a delivery is this layer's, by another name. */
static inline warren_delivery *public_delivery(struct delivery *delivery) {
    return (warren_delivery *)delivery;
}

static inline struct delivery *inner_delivery(const warren_delivery *delivery) {
    return (struct delivery *)delivery;
}

#endif
