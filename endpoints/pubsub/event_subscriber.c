/* A subscriber whose patterns are event filters. It never filters what has arrived, so that on a
 * shared queue no sharer drops an event that another asked for. Any thread. */
#include "endpoints/pubsub/event_key.h"
#include "endpoints/pubsub/subscriber.h"
#include "exchange/route.h"

/* ---- The stage that reads an event's names from its key ---- */

struct decoder_state {
    struct event_names *names;
};

static bool decode_key(struct stage *stage, struct delivery *delivery) {
    struct decoder_state *state = stage_state(stage, delivery);
    state->names = event_key_parse(delivery->route.key);
    if (state->names)
        return true;
    warren_requeue(public_delivery(delivery));
    return false;
}

static void free_names(struct stage *stage, struct delivery *delivery) {
    free(((struct decoder_state *)stage_state(stage, delivery))->names);
}

static const struct stage_type decoder = {
    .position = STAGE_DECODE,
    .state_size = sizeof(struct decoder_state),
    .offer = decode_key,
    .free_state = free_names,
};

/* ---- The subscriber ---- */

static const struct subscriber_kind event_subscriber = {
    .name = "an event subscriber",
    .message_kind = WARREN_EVENT,
    .exchange_kind = WARREN_EVENT_SPACE,
    .size = sizeof(warren_subscriber),
    .decoder = &decoder,
    .everything = EVERY_EVENT_BINDING,
};

static const warren_event_filter every_event;

/* Such a value is allowed, but whoever knows AMQP's patterns will mean something else by it. */
static void warn_of_wildcard(warren_node *node, const char *value, const char *field,
                             const char *advice) {
    if (value && route_has_wildcard(value))
        log_write(&node->log, WARREN_LOG_WARNING, NULL,
                  "a filter's %s has no wildcards, so \"%s\" is plain text; %s", field, value,
                  advice);
}

static void warn_of_wildcards(warren_node *node, const warren_event_filter *filter) {
    warn_of_wildcard(node, filter->type, "type", "a type alone matches all that are below it");
    warn_of_wildcard(node, filter->origin, "origin", "leave it out to match any");
    warn_of_wildcard(node, filter->origin_type, "origin type", "leave it out to match any");
}

warren_subscriber *warren_event_subscriber_open(warren_process *process,
                                                const warren_event_filter *filter,
                                                warren_delivery_handler *handler,
                                                const warren_subscriber_options *options,
                                                warren_error *error) {
    filter = filter ? filter : &every_event;
    char binding[NAME_SIZE];
    if (!process_on_node_given(process, error) || !event_binding_format(binding, filter, error))
        return NULL;
    warn_of_wildcards(process->node, filter);
    return subscriber_start(subscriber_new(process, &event_subscriber, handler, options, error),
                            filter->nothing ? NULL : binding, error);
}

static bool change(warren_subscriber *subscriber, enum command_kind kind,
                   const warren_event_filter *filter, warren_error *error) {
    filter = filter ? filter : &every_event;
    char binding[NAME_SIZE];
    if (!subscriber_is(subscriber, &event_subscriber, error) ||
        !event_binding_format(binding, filter, error))
        return false;
    if (kind == COMMAND_BIND)
        warn_of_wildcards(subscriber->listener.node, filter);
    return filter->nothing ||
           subscriber_change(subscriber, kind, &subscriber->exchange, binding, error);
}

bool warren_event_subscribe(warren_subscriber *subscriber, const warren_event_filter *filter,
                            warren_error *error) {
    return change(subscriber, COMMAND_BIND, filter, error);
}

bool warren_event_unsubscribe(warren_subscriber *subscriber, const warren_event_filter *filter,
                              warren_error *error) {
    return change(subscriber, COMMAND_UNBIND, filter, error);
}

static const struct event_names *names_of(const warren_delivery *event) {
    static const struct event_names none = {"", "", "", ""};
    const struct delivery *delivery = inner_delivery(event);
    const struct stage *stage = delivery ? pipeline_find(delivery->listener, &decoder) : NULL;
    return stage ? ((const struct decoder_state *)stage_state(stage, delivery))->names : &none;
}

static const warren_message *message_of(const warren_delivery *event) {
    return event ? inner_delivery(event)->conversation.message : NULL;
}

static const char *or_empty(const char *text) {
    return text ? text : "";
}

const char *warren_event_type(const warren_delivery *event) {
    return names_of(event)->type;
}

const char *warren_event_sub_type(const warren_delivery *event) {
    return names_of(event)->sub_type;
}

const char *warren_event_origin(const warren_delivery *event) {
    return names_of(event)->origin;
}

const char *warren_event_origin_type(const warren_delivery *event) {
    return names_of(event)->origin_type;
}

const char *warren_event_id(const warren_delivery *event) {
    return or_empty(warren_message_id(message_of(event)));
}

const char *warren_event_actor(const warren_delivery *event) {
    return or_empty(warren_conversation_actor(event ? &inner_delivery(event)->conversation : NULL));
}

int64_t warren_event_time_seconds(const warren_delivery *event) {
    return event ? message_of(event)->timestamp : 0;
}
