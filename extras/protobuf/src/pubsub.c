/* Publishes typed messages, and decodes and checks them for typed handlers. The threads are those
 * of the core library's publishers and subscribers. */
#include "body.h"
#include "report.h"

#include <stdlib.h>

bool warren_protobuf_publish(const warren_protobuf_type *type, warren_publisher *publisher,
                             const char *topic, const void *value,
                             const warren_publish_options *options, warren_error *error) {
    warren_message *message = body_encode(type, value);
    warren_message_set_property(message, WARREN_PROPERTY_TYPE, type->descriptor->name);
    return warren_publish(publisher, topic, message, options, error);
}

/* The subscriber's state, which it copies. */
struct typed_subscriber {
    message_type *type;
    warren_protobuf_delivery_invoker *invoke;
    warren_protobuf_function *handler;
    warren_key_function *key;
    void *state;
    bool has_state_copy;
    max_align_t state_copy[];
};

static void *state_of(struct typed_subscriber *subscriber) {
    return subscriber->has_state_copy ? subscriber->state_copy : subscriber->state;
}

static uint64_t key_of(warren_message *message, void *state) {
    struct typed_subscriber *subscriber = state;
    return subscriber->key(message, state_of(subscriber));
}

static void handle(warren_delivery *delivery, void *state) {
    struct typed_subscriber *subscriber = state;
    warren_error error;
    const void *value =
        warren_protobuf_from_message(subscriber->type, warren_delivery_message(delivery), &error);
    if (value)
        subscriber->invoke(subscriber->handler, delivery, value, state_of(subscriber));
    else if (error.kind == WARREN_NO_RESOURCE)
        warren_requeue(delivery);
    else
        warren_reject(delivery, "%s", error.message);
}

/* Fills in `wrapped` with the program's options, around a new state. Free that after the open. */
static bool wrap_options(warren_subscriber_options *wrapped, const struct typed_subscriber *typed,
                         const warren_subscriber_options *options, warren_error *error) {
    *wrapped = options ? *options : (warren_subscriber_options){0};
    if (!typed->handler)
        return report_invalid(error, "the handler is NULL");
    if (wrapped->state_size && (!wrapped->state || wrapped->state_size > SIZE_MAX / 2))
        return report_invalid(error, "state_size is not the size of a state");
    struct typed_subscriber *state = malloc(sizeof *state + wrapped->state_size);
    if (!state)
        return report_no_memory(error);
    *state = *typed;
    state->key = wrapped->dispatch.key;
    state->state = wrapped->state;
    state->has_state_copy = wrapped->state_size > 0;
    if (state->has_state_copy)
        memcpy(state->state_copy, wrapped->state, wrapped->state_size);
    wrapped->state = state;
    wrapped->state_size += sizeof *state;
    wrapped->dispatch.key = state->key ? key_of : NULL;
    return true;
}

warren_subscriber *warren_protobuf_subscribe(const warren_protobuf_type *type,
                                             warren_protobuf_delivery_invoker *invoke,
                                             warren_process *process, const char *pattern,
                                             warren_protobuf_function *handler,
                                             const warren_subscriber_options *options,
                                             warren_error *error) {
    warren_subscriber_options wrapped;
    if (!wrap_options(&wrapped, &(struct typed_subscriber){type, invoke, handler}, options, error))
        return NULL;
    warren_subscriber *subscriber =
        warren_subscriber_open(process, pattern, handle, &wrapped, error);
    free(wrapped.state);
    return subscriber;
}

warren_subscriber *warren_protobuf_subscribe_events(
    const warren_protobuf_type *type, warren_protobuf_delivery_invoker *invoke,
    warren_process *process, const warren_event_filter *filter, warren_protobuf_function *handler,
    const warren_subscriber_options *options, warren_error *error) {
    warren_subscriber_options wrapped;
    if (!wrap_options(&wrapped, &(struct typed_subscriber){type, invoke, handler}, options, error))
        return NULL;
    warren_subscriber *subscriber =
        warren_event_subscriber_open(process, filter, handle, &wrapped, error);
    free(wrapped.state);
    return subscriber;
}
