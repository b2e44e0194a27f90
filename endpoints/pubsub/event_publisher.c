/* A publisher that gives each message an event's key, id and time. Any thread. */
#include "core/error.h"
#include "endpoints/pubsub/event_key.h"
#include "endpoints/pubsub/publisher.h"

enum { ID_DIGITS = 32 };

struct event_publisher {
    warren_publisher publisher;
    char origin[NAME_SIZE];
    char origin_type[NAME_SIZE];
};

static const struct publisher_kind event_publisher = {
    .name = "an event publisher",
    .message_kind = WARREN_EVENT,
    .exchange_kind = WARREN_EVENT_SPACE,
    .size = sizeof(struct event_publisher),
};

static const char *or_default(const char *given, const char *fallback) {
    return given ? given : fallback;
}

warren_publisher *warren_event_publisher_open(warren_process *process,
                                              const warren_event_publisher_options *options,
                                              warren_error *error) {
    static const warren_event_publisher_options defaults;
    options = options ? options : &defaults;
    if (!process_on_node_given(process, error) || !options_known(options, error) ||
        !event_value_check(options->origin, "origin", error) ||
        !event_value_check(options->origin_type, "origin type", error))
        return NULL;
    warren_publisher *publisher =
        publisher_open(process, &event_publisher, NULL, &options->publisher, error);
    if (!publisher)
        return NULL;
    struct event_publisher *events = (struct event_publisher *)publisher;
    text_format(events->origin, NAME_SIZE, "%s",
                or_default(options->origin, process->is_basic ? "" : process->name));
    text_format(events->origin_type, NAME_SIZE, "%s", or_default(options->origin_type, ""));
    return publisher;
}

/* Takes `message`. A message that was received gets a new id, type and time, because emitting it
 * makes a new event. Any other keeps those that the program gave it. */
static warren_message *make_event(warren_message *message, const char *type) {
    const bool is_new = !message || !message->travelled;
    message = message_for_sending(message);
    if (!message_is_sound(message))
        return message;
    if (!is_new || !message->properties[PROPERTY_MESSAGE_ID]) {
        char id[ID_DIGITS + 1];
        text_random_hex(id, sizeof id);
        warren_message_set_id(message, id);
    }
    const bool keeps_own = is_new && message_has_own_properties(message);
    if (!keeps_own || !message->properties[PROPERTY_TYPE])
        message_set_text(message, PROPERTY_TYPE, type);
    if (!keeps_own || !message_has_timestamp(message))
        message->timestamp = clock_epoch_ms() / MS_PER_SECOND;
    return message;
}

static bool format_key(char key[NAME_SIZE], const struct event_publisher *events, const char *type,
                       const warren_emit_options *options, warren_error *error) {
    const struct event_names names = {
        .origin_type = or_default(options->origin_type, events->origin_type),
        .origin = or_default(options->origin, events->origin),
        .type = type,
        .sub_type = or_default(options->sub_type, ""),
    };
    return event_key_format(key, &names, error);
}

static bool emit(warren_publisher *publisher, const char *type, warren_message *message,
                 const warren_emit_options *options, warren_future **future, warren_error *error) {
    static const warren_emit_options defaults;
    options = options ? options : &defaults;
    char key[NAME_SIZE];
    if (publisher_is(publisher, &event_publisher, error) && options_known(options, error) &&
        format_key(key, (struct event_publisher *)publisher, type, options, error))
        return publisher_send(publisher, key, make_event(message, type), &options->publish, future,
                              error);
    warren_message_release(message);
    return false;
}

bool warren_emit(warren_publisher *publisher, const char *type, warren_message *message,
                 const warren_emit_options *options, warren_error *error) {
    return emit(publisher, type, message, options, NULL, error);
}

bool warren_emit_json(warren_publisher *publisher, const char *type, json_t *value,
                      const warren_emit_options *options, warren_error *error) {
    return emit(publisher, type, warren_message_from_json(value), options, NULL, error);
}

warren_future *warren_emit_future(warren_publisher *publisher, const char *type,
                                  warren_message *message, const warren_emit_options *options,
                                  warren_error *error) {
    warren_future *future = NULL;
    emit(publisher, type, message, options, &future, error);
    return future;
}
