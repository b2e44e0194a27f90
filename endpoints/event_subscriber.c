/* A subscriber whose patterns are event filters. It never filters what has arrived, so that on a
 * shared queue no sharer drops an event that another asked for. Any thread. */
#include "endpoints/event_key.h"
#include "endpoints/subscriber.h"

static bool read_key(struct delivery *delivery) {
    if (!delivery->event)
        delivery->event = event_key_parse(warren_delivery_topic(public_delivery(delivery)));
    return delivery->event != NULL;
}

static const struct subscriber_kind event_subscriber = {
    .name = "an event subscriber",
    .message_kind = WARREN_EVENT,
    .exchange_kind = WARREN_EVENT_SPACE,
    .size = sizeof(warren_subscriber),
    .read = read_key,
};

warren_subscriber *warren_event_subscriber_open(warren_process *process,
                                                const warren_event_filter *filter,
                                                warren_delivery_handler *handler,
                                                const warren_subscriber_options *options,
                                                warren_error *error) {
    char binding[NAME_SIZE];
    if (!process_on_node_given(process, error) ||
        (filter && !event_binding_format(binding, filter, error)))
        return NULL;
    return subscriber_start(subscriber_new(process, &event_subscriber, handler, options, error),
                            filter ? binding : NULL, error);
}

static bool change(warren_subscriber *subscriber, enum command_kind kind,
                   const warren_event_filter *filter, warren_error *error) {
    char binding[NAME_SIZE];
    return subscriber_is(subscriber, &event_subscriber, error) &&
           event_binding_format(binding, filter, error) &&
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
    return event && inner_delivery(event)->event ? inner_delivery(event)->event : &none;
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
