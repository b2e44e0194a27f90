/* Turns a queue's options into its declaration. Any thread. */
#include "exchange/queue_options.h"

#include "core/container.h"
#include "core/error.h"

#include <inttypes.h>

/* A stream drops whole segments, so they are kept to a small part of its size. */
enum { SEGMENTS_PER_STREAM = 8, LEAST_SEGMENT = 4096, MOST_SEGMENT = 500000000 };

/* By default RabbitMQ 4 drops a message after 20 deliveries. 3.10 has no value for "no limit". */
enum { QUORUM_DELIVERY_LIMIT = INT32_MAX };

static bool check_options(const warren_queue_options *options, warren_error *error) {
    if (options->retained &&
        (options->quorum || options->single_active_consumer || options->message_ttl_ms ||
         options->expires_ms || options->max_messages || options->refuse_when_full))
        return error_set(error, WARREN_INVALID,
                         "a retained queue takes only max_bytes and max_age_seconds");
    if ((options->message_ttl_ms | options->expires_ms | options->max_messages |
         options->max_bytes) > INT64_MAX)
        return error_set(error, WARREN_INVALID, "a queue's limit or time is negative");
    return option_at_most("max_priority", options->max_priority, UINT8_MAX, error) &&
           command_check_arguments(options->arguments, error) && options_known(options, error);
}

/* Takes `value`. The user's arguments may say the same as an option, but nothing else. */
static bool add(json_t *arguments, const char *option, const char *name, json_t *value,
                warren_error *error) {
    const json_t *given = json_object_get(arguments, name);
    if (!given || !value)
        return json_object_set_new(arguments, name, value) == 0 || error_no_memory(error);
    const bool is_same = json_equal(given, value);
    json_decref(value);
    return is_same || error_set(error, WARREN_INVALID, "the argument %s contradicts the option %s",
                                name, option);
}

static bool add_options(json_t *arguments, const warren_queue_options *options,
                        warren_error *error) {
    char age[sizeof "18446744073709551615s"];
    text_format(age, sizeof age, "%" PRIu64 "s", options->max_age_seconds);
    const struct {
        const char *option;
        const char *name;
        uint64_t value;
        const char *text; /* If the argument is not the value itself. */
    } rows[] = {
        {"quorum", "x-queue-type", options->quorum, "quorum"},
        {"retained", "x-queue-type", options->retained, "stream"},
        {"refuse_when_full", "x-overflow", options->refuse_when_full, "reject-publish"},
        {"max_age_seconds", "x-max-age", options->max_age_seconds, age},
        {"message_ttl_ms", "x-message-ttl", options->message_ttl_ms, NULL},
        {"expires_ms", "x-expires", options->expires_ms, NULL},
        {"max_messages", "x-max-length", options->max_messages, NULL},
        {"max_bytes", "x-max-length-bytes", options->max_bytes, NULL},
        {"max_priority", "x-max-priority", options->max_priority, NULL},
    };
    for (size_t i = 0; i < LENGTH_OF(rows); i++)
        if (rows[i].value &&
            !add(arguments, rows[i].option, rows[i].name,
                 rows[i].text ? json_string(rows[i].text) : json_integer((json_int_t)rows[i].value),
                 error))
            return false;
    return !options->single_active_consumer ||
           add(arguments, "single_active_consumer", "x-single-active-consumer", json_true(), error);
}

static uint64_t segment_size(const warren_queue_options *options) {
    const uint64_t part = options->max_bytes / SEGMENTS_PER_STREAM;
    if (!options->retained || !options->max_bytes || part > MOST_SEGMENT)
        return 0;
    return part < LEAST_SEGMENT ? LEAST_SEGMENT : part;
}

static bool add_default(json_t *arguments, const char *name, uint64_t value, warren_error *error) {
    return !value || json_object_get(arguments, name) ||
           json_object_set_new(arguments, name, json_integer((json_int_t)value)) == 0 ||
           error_no_memory(error);
}

/* A foreign queue gets none, because other programs must be able to declare it too. */
static bool add_defaults(const warren_queue *queue, const warren_queue_options *options,
                         warren_error *error) {
    json_t *arguments = queue->declaration.arguments;
    return (queue->kind == WARREN_FOREIGN_QUEUE && options->create) ||
           (add_default(arguments, "x-stream-max-segment-size-bytes", segment_size(options),
                        error) &&
            add_default(arguments, "x-delivery-limit", options->quorum ? QUORUM_DELIVERY_LIMIT : 0,
                        error));
}

static bool has_type(const json_t *arguments, const char *type) {
    const char *stated = json_string_value(json_object_get(arguments, "x-queue-type"));
    return stated && strcmp(stated, type) == 0;
}

/* Returns the name of a setting that only a classic queue can have, or NULL. */
static const char *classic_setting(const warren_queue_options *options, const json_t *arguments) {
    if (options->transient)
        return "transient";
    if (options->exclusive)
        return "exclusive";
    if (options->auto_delete)
        return "auto_delete";
    if (options->max_priority)
        return "max_priority";
    return json_object_get(arguments, "x-max-priority") ? "x-max-priority" : NULL;
}

static bool check_settings(const warren_queue *queue, const warren_queue_options *options,
                           warren_error *error) {
    const json_t *arguments = queue->declaration.arguments;
    const char *classic = classic_setting(options, arguments);
    if (classic && (queue->is_quorum || queue->is_retained))
        return error_set(error, WARREN_INVALID, "%s is for a classic queue, not a %s one", classic,
                         queue->is_quorum ? "quorum" : "retained");
    if (options->max_age_seconds && !queue->is_retained)
        return error_set(error, WARREN_INVALID,
                         "max_age_seconds is for a retained queue; others take message_ttl_ms");
    if (options->refuse_when_full && !json_object_get(arguments, "x-max-length") &&
        !json_object_get(arguments, "x-max-length-bytes"))
        return error_set(error, WARREN_INVALID, "refuse_when_full needs max_messages or max_bytes");
    if (options->create && queue->kind == WARREN_PROCESS_QUEUE)
        return error_set(error, WARREN_INVALID, "only a process can create its own queue");
    return true;
}

static void describe(warren_queue *queue, const warren_queue_options *options) {
    struct command *declaration = &queue->declaration;
    const json_t *arguments = declaration->arguments;
    declaration->passive = options->existing || (declaration->passive && !options->create);
    declaration->creates_if_missing = options->existing && options->create;
    declaration->durable = !options->transient && !options->exclusive;
    declaration->exclusive = options->exclusive;
    declaration->auto_delete = options->auto_delete;
    queue->is_quorum = has_type(arguments, "quorum");
    queue->is_retained = has_type(arguments, "stream");
    queue->has_single_consumer =
        json_is_true(json_object_get(arguments, "x-single-active-consumer"));
    queue->delivers_to_all = !declaration->passive && !queue->has_single_consumer;
    const json_int_t limit =
        json_integer_value(json_object_get(options->arguments, "x-delivery-limit"));
    queue->delivery_limit = limit > 0 && !declaration->passive ? (uint64_t)limit : 0;
}

bool queue_apply_options(warren_queue *queue, const warren_queue_options *options,
                         warren_error *error) {
    if (!check_options(options, error))
        return false;
    json_t *arguments = options->arguments ? json_deep_copy(options->arguments) : json_object();
    if (!arguments)
        return error_no_memory(error);
    queue->declaration.arguments = arguments;
    if (add_options(arguments, options, error) && add_defaults(queue, options, error)) {
        describe(queue, options);
        if (check_settings(queue, options, error))
            return true;
    }
    json_decref(arguments);
    return false;
}
