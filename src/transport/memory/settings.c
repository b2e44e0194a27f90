/* Reads, checks and compares the arguments of a queue and of its consumers. Any thread. */
#include "transport/memory/settings.h"

#include "core/clock.h"
#include "core/container.h"
#include "transport/memory/arguments.h"
#include "transport/memory/refusal.h"

#include <string.h>

enum {
    CLASSIC = 1 << MEM_CLASSIC,
    QUORUM = 1 << MEM_QUORUM,
    STREAM = 1 << MEM_STREAM,
    ANY = CLASSIC | QUORUM | STREAM,
};

static const char *const type_names[] = {"classic", "quorum", "stream", NULL};
static const char *const overflow_names[] = {"drop-head", "reject-publish", "reject-publish-dlx",
                                             NULL};
static const char *const strategies[] = {"at-most-once", "at-least-once", NULL};
static const char *const modes[] = {"default", "lazy", NULL};
static const char *const locators[] = {"client-local", "balanced", "random", "least-leaders", NULL};

struct rule {
    const char *name;
    json_type type;
    unsigned queue_types;
    json_int_t least;
    json_int_t most;            /* 0 is no limit. */
    const char *const *choices; /* The values that a string may have, or NULL for any. */
};

/* The arguments that RabbitMQ 3.10 knows. It ignores any other. */
static const struct rule rules[] = {
    {"x-expires", JSON_INTEGER, CLASSIC | QUORUM, 1, MEM_LONGEST_TTL_MS},
    {"x-message-ttl", JSON_INTEGER, CLASSIC | QUORUM, 0, MEM_LONGEST_TTL_MS},
    {"x-dead-letter-exchange", JSON_STRING, CLASSIC | QUORUM},
    {"x-dead-letter-routing-key", JSON_STRING, CLASSIC | QUORUM},
    {"x-dead-letter-strategy", JSON_STRING, QUORUM, .choices = strategies},
    {"x-max-length", JSON_INTEGER, CLASSIC | QUORUM},
    {"x-max-length-bytes", JSON_INTEGER, ANY},
    {"x-max-priority", JSON_INTEGER, CLASSIC, 0, UINT8_MAX},
    {"x-overflow", JSON_STRING, CLASSIC | QUORUM, .choices = overflow_names},
    {"x-single-active-consumer", JSON_TRUE, CLASSIC | QUORUM},
    {"x-queue-type", JSON_STRING, ANY, .choices = type_names},
    {"x-delivery-limit", JSON_INTEGER, QUORUM},
    {"x-max-age", JSON_STRING, STREAM},
    /* The rest say where and how messages are stored, which no client can see. */
    {"x-queue-mode", JSON_STRING, CLASSIC, .choices = modes},
    {"x-queue-version", JSON_INTEGER, CLASSIC, 1, 2},
    {"x-queue-master-locator", JSON_STRING, CLASSIC},
    {"x-queue-leader-locator", JSON_STRING, QUORUM | STREAM, .choices = locators},
    {"x-max-in-memory-length", JSON_INTEGER, QUORUM},
    {"x-max-in-memory-bytes", JSON_INTEGER, QUORUM},
    {"x-quorum-initial-group-size", JSON_INTEGER, QUORUM, 1},
    {"x-initial-cluster-size", JSON_INTEGER, STREAM, 1},
    {"x-stream-max-segment-size-bytes", JSON_INTEGER, STREAM},
};

static const struct rule consumer_priority = {"x-priority", JSON_INTEGER, CLASSIC | QUORUM,
                                              INT64_MIN};

static bool refuse(const struct command *command, const char *name, const char *why,
                   warren_error *error) {
    return mem_refuse_precondition(error, "invalid arg '%s' for " MEM_RESOURCE ": %s", name,
                                   "queue", command->queue, why);
}

static bool refuse_for_type(const struct command *command, const char *name,
                            enum mem_queue_type type, warren_error *error) {
    return mem_refuse_precondition(
        error, "invalid arg '%s' for " MEM_RESOURCE " of queue type rabbit_%s_queue", name, "queue",
        command->queue, type_names[type]);
}

/* Returns the index of `text`, or of the final NULL. The first choice is the default. */
static unsigned choice_of(const char *text, const char *const *choices) {
    unsigned index = 0;
    while (text && choices[index] && strcmp(text, choices[index]) != 0)
        index++;
    return index;
}

/* Returns NULL if the rule allows the value. */
static const char *fault_of(const json_t *value, const struct rule *rule) {
    if (rule->type == JSON_TRUE ? !json_is_boolean(value) : json_typeof(value) != rule->type)
        return "unacceptable_type";
    if (rule->choices && !rule->choices[choice_of(json_string_value(value), rule->choices)])
        return "invalid_value";
    const json_int_t integer = json_integer_value(value);
    if (json_is_integer(value) && integer < rule->least)
        return integer ? "value_negative" : "value_zero";
    return rule->most && integer > rule->most ? "value_too_large" : NULL;
}

static bool obeys(const struct command *command, const struct rule *rule, enum mem_queue_type type,
                  warren_error *error) {
    const json_t *value = json_object_get(command->arguments, rule->name);
    if (!value)
        return true;
    if (!(rule->queue_types & 1U << type))
        return refuse_for_type(command, rule->name, type, error);
    const char *fault = fault_of(value, rule);
    return !fault || refuse(command, rule->name, fault, error);
}

static const char *text_of(const struct command *command, const char *name) {
    return json_string_value(json_object_get(command->arguments, name));
}

static int64_t limit_of(const struct command *command, const char *name) {
    const json_t *value = json_object_get(command->arguments, name);
    return value ? json_integer_value(value) : MEM_NO_LIMIT;
}

/* Reads x-max-age, which is a count and a unit, as in "7D". */
static bool read_age(const struct command *command, int64_t *ms, warren_error *error) {
    enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR, MONTH = 30 * DAY, YEAR = 365 * DAY };
    static const char units[] = "smhDMY";
    static const int64_t seconds[] = {1, MINUTE, HOUR, DAY, MONTH, YEAR};
    const char *text = text_of(command, "x-max-age");
    if (!text)
        return true;
    const size_t digits = *text ? strlen(text) - 1 : 0;
    const char *unit = digits ? strchr(units, text[digits]) : NULL;
    int64_t count = 0;
    if (!unit || !text_to_integer(text, digits, &count) || count <= 0 ||
        __builtin_mul_overflow(count, seconds[unit - units] * MS_PER_SECOND, ms))
        return refuse(command, "x-max-age", "invalid_max_age", error);
    return true;
}

static bool suits_its_type(const struct command *command, enum mem_queue_type type,
                           warren_error *error) {
    for (size_t i = 0; i < LENGTH_OF(rules); i++)
        if (!obeys(command, &rules[i], type, error))
            return false;
    if (type == MEM_CLASSIC || (command->durable && !command->exclusive && !command->auto_delete))
        return true;
    const char *property = command->exclusive ? "exclusive-owner" : "non-durable";
    return mem_refuse_precondition(error, "invalid property '%s' for " MEM_RESOURCE,
                                   command->auto_delete ? "auto-delete" : property, "queue",
                                   command->queue);
}

bool mem_settings_read(const struct command *command, struct mem_settings *settings,
                       warren_error *error) {
    const unsigned type = choice_of(text_of(command, "x-queue-type"), type_names);
    if (!type_names[type])
        return refuse(command, "x-queue-type", "unsupported queue type", error);
    if (!suits_its_type(command, type, error))
        return false;
    /* A quorum queue accepts two settings that it cannot honour, and uses their defaults. */
    unsigned overflow = choice_of(text_of(command, "x-overflow"), overflow_names);
    if (type == MEM_QUORUM && overflow == MEM_REJECT_PUBLISH_DLX)
        overflow = MEM_DROP_HEAD;
    const bool at_least_once =
        overflow == MEM_REJECT_PUBLISH &&
        choice_of(text_of(command, "x-dead-letter-strategy"), strategies) != 0;
    *settings = (struct mem_settings){
        .arguments = command->arguments,
        .type = type,
        .overflow = overflow,
        .durable = command->durable,
        .auto_delete = command->auto_delete,
        .at_least_once = at_least_once,
        .max_priority =
            (uint8_t)json_integer_value(json_object_get(command->arguments, "x-max-priority")),
        .single_active =
            json_is_true(json_object_get(command->arguments, "x-single-active-consumer")),
        .ttl_ms = limit_of(command, "x-message-ttl"),
        .expires_ms = limit_of(command, "x-expires"),
        .max_age_ms = MEM_NO_LIMIT,
        .max_length = limit_of(command, "x-max-length"),
        .max_bytes = limit_of(command, "x-max-length-bytes"),
        .delivery_limit = limit_of(command, "x-delivery-limit"),
        .dead_exchange = text_of(command, "x-dead-letter-exchange"),
        .dead_key = text_of(command, "x-dead-letter-routing-key"),
    };
    if (settings->dead_key && !settings->dead_exchange)
        return refuse(command, "x-dead-letter-routing-key", "routing_key_but_no_dlx_defined",
                      error);
    return read_age(command, &settings->max_age_ms, error);
}

/* RabbitMQ does not validate these arguments. It compares those that the existing queue's type has.
 */
bool mem_settings_agree(const struct command *command, const struct mem_settings *current,
                        warren_error *error) {
    const struct mem_resource queue = {"queue", command->queue};
    if (!mem_same_flag(queue, "durable", command->durable, current->durable, error) ||
        !mem_same_flag(queue, "auto_delete", command->auto_delete, current->auto_delete, error))
        return false;
    /* No type and "classic" are the same. */
    const bool same_type = choice_of(text_of(command, "x-queue-type"), type_names) == current->type;
    for (const struct rule *rule = rules; rule < rules + LENGTH_OF(rules); rule++) {
        if (!(rule->queue_types & 1U << current->type) ||
            (same_type && rule->choices == type_names))
            continue;
        if (!mem_same_argument(queue, rule->name, command->arguments, current->arguments, error))
            return false;
    }
    return true;
}

bool mem_settings_read_consumer(const struct command *command, enum mem_queue_type type,
                                int64_t *priority, warren_error *error) {
    static const char offset[] = "x-stream-offset";
    const bool has_offset = json_object_get(command->arguments, offset) != NULL;
    if (type != MEM_STREAM && (has_offset || command->start.kind != START_NOT_A_STREAM))
        return refuse_for_type(command, offset, type, error);
    if (has_offset)
        return refuse(command, offset, "mem:// takes it only as the consumer's start", error);
    *priority = json_integer_value(json_object_get(command->arguments, consumer_priority.name));
    return obeys(command, &consumer_priority, type, error);
}
