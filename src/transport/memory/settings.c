/* Reads, checks and compares the arguments of a queue's declaration. Any thread. */
#include "transport/memory/settings.h"

#include "core/clock.h"
#include "core/container.h"
#include "transport/memory/refusal.h"

#include <string.h>

enum {
    CLASSIC = 1 << MEM_CLASSIC,
    QUORUM = 1 << MEM_QUORUM,
    STREAM = 1 << MEM_STREAM,
    ANY = CLASSIC | QUORUM | STREAM,
};

/* The supported arguments. As on RabbitMQ, an unknown one is ignored. */
static const struct rule {
    const char *name;
    json_type type;
    unsigned queue_types;
    json_int_t least;
} rules[] = {
    {"x-expires", JSON_INTEGER, CLASSIC | QUORUM, 1},
    {"x-message-ttl", JSON_INTEGER, CLASSIC | QUORUM},
    {"x-dead-letter-exchange", JSON_STRING, CLASSIC | QUORUM},
    {"x-dead-letter-routing-key", JSON_STRING, CLASSIC | QUORUM},
    {"x-max-length", JSON_INTEGER, CLASSIC | QUORUM},
    {"x-max-length-bytes", JSON_INTEGER, ANY},
    {"x-overflow", JSON_STRING, CLASSIC | QUORUM},
    {"x-single-active-consumer", JSON_TRUE, CLASSIC | QUORUM},
    {"x-delivery-limit", JSON_INTEGER, QUORUM},
    {"x-max-age", JSON_STRING, STREAM},
    {"x-queue-type", JSON_STRING, ANY},
};

static const char *const type_names[] = {"classic", "quorum", "stream", NULL};
static const char *const overflow_names[] = {"drop-head", "reject-publish", "reject-publish-dlx",
                                             NULL};

static const char *wire_type(const json_t *value) {
    if (json_is_boolean(value))
        return "bool";
    return json_is_string(value) ? "longstr" : "long";
}

static bool refuse(const struct command *command, const char *name, const char *why,
                   warren_error *error) {
    return mem_refuse_precondition(error, "invalid arg '%s' for " MEM_RESOURCE ": %s", name,
                                   "queue", command->queue, why);
}

static bool obeys(const struct command *command, const struct rule *rule, enum mem_queue_type type,
                  warren_error *error) {
    const json_t *value = json_object_get(command->arguments, rule->name);
    if (!value)
        return true;
    if (rule->type == JSON_TRUE ? !json_is_boolean(value) : json_typeof(value) != rule->type)
        return refuse(command, rule->name, "unacceptable_type", error);
    if (json_is_integer(value) && json_integer_value(value) < rule->least)
        return refuse(command, rule->name,
                      json_integer_value(value) ? "value_negative" : "value_zero", error);
    return (rule->queue_types & 1U << type) ||
           refuse(command, rule->name, "not for this queue type", error);
}

static const char *text_of(const struct command *command, const char *name) {
    return json_string_value(json_object_get(command->arguments, name));
}

static int64_t limit_of(const struct command *command, const char *name) {
    const json_t *value = json_object_get(command->arguments, name);
    return value ? json_integer_value(value) : MEM_NO_LIMIT;
}

/* The first choice is the default. */
static bool read_choice(const struct command *command, const char *name, const char *const *choices,
                        unsigned *choice, warren_error *error) {
    const char *text = text_of(command, name);
    for (*choice = 0; choices[*choice]; ++*choice)
        if (!text || strcmp(text, choices[*choice]) == 0)
            return true;
    return refuse(command, name, "invalid_value", error);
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
    return type == MEM_CLASSIC || (command->durable && !command->exclusive) ||
           mem_refuse_precondition(error, "invalid property '%s' for " MEM_RESOURCE,
                                   command->exclusive ? "exclusive-owner" : "non-durable", "queue",
                                   command->queue);
}

bool mem_settings_read(const struct command *command, struct mem_settings *settings,
                       warren_error *error) {
    unsigned type = 0;
    unsigned overflow = 0;
    if (!read_choice(command, "x-queue-type", type_names, &type, error) ||
        !read_choice(command, "x-overflow", overflow_names, &overflow, error) ||
        !suits_its_type(command, type, error))
        return false;
    *settings = (struct mem_settings){
        .arguments = command->arguments,
        .type = type,
        .overflow = overflow,
        .durable = command->durable,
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

/* RabbitMQ names a value's type only when there is no other value to compare it with. */
static void describe(char text[NAME_SIZE], const json_t *value, const json_t *other) {
    char plain[NAME_SIZE];
    if (json_is_integer(value))
        text_format(plain, sizeof plain, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_string(value))
        text_format(plain, sizeof plain, "%s", json_string_value(value));
    else
        text_format(plain, sizeof plain, "%s", json_is_true(value) ? "true" : "false");
    if (!value)
        text_format(text, NAME_SIZE, "none");
    else if (other)
        text_format(text, NAME_SIZE, "'%s'", plain);
    else
        text_format(text, NAME_SIZE, "the value '%s' of type '%s'", plain, wire_type(value));
}

bool mem_settings_agree(const char *queue, const struct mem_settings *received,
                        const struct mem_settings *current, warren_error *error) {
    if (!mem_same_durability("queue", queue, received->durable, current->durable, error))
        return false;
    for (size_t i = 0; i < LENGTH_OF(rules); i++) {
        const char *name = rules[i].name;
        const json_t *wanted = json_object_get(received->arguments, name);
        const json_t *held = json_object_get(current->arguments, name);
        if (wanted == held || json_equal(wanted, held) ||
            (strcmp(name, "x-queue-type") == 0 && received->type == current->type))
            continue;
        char wanted_text[NAME_SIZE];
        char held_text[NAME_SIZE];
        describe(wanted_text, wanted, held);
        describe(held_text, held, wanted);
        return mem_refuse_inequivalent(error, "queue", queue, name, wanted_text, held_text);
    }
    return true;
}
