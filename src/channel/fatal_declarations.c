/* The declarations that close the whole connection. The I/O thread owns them. */
#include "channel/fatal_declarations.h"

#include "channel/broker_error.h"
#include "core/error.h"
#include "core/hash.h"

/* ---- Refusals that the broker cannot send ---- */

static const char lost_refusal[] =
    "the broker refused this by closing the connection, as it does if a name is long and not "
    "ASCII, and only its log says why";

bool fatal_declarations_is_lost_refusal(const warren_error *error) {
    return text_starts_with(error->message, lost_refusal);
}

static bool is_internal_error(const warren_error *cause) {
    return strstr(cause->message, "541 INTERNAL_ERROR") != NULL;
}

/* Not the queue of a binding, since a private one has a new name on each connection. */
static const char *name_in(const struct command *command) {
    return *command->exchange ? command->exchange : command->queue;
}

/* A question about a queue differs from its declaration by one more argument. */
command_digest command_digest_of(const struct command *command) {
    const char form[] = {(char)command->kind, (char)command->passive,
                         (char)json_object_size(command->arguments)};
    uint64_t hash = hash_bytes(HASH_OF_NOTHING, form, sizeof form);
    hash = hash_bytes(hash, name_in(command), strlen(name_in(command)) + 1);
    hash = hash_bytes(hash, command->key, strlen(command->key));
    return (command_digest)(hash % UINT16_MAX + 1);
}

void fatal_declarations_note_unanswered(struct fatal_declarations *fatal, command_digest command,
                                        const warren_error *cause) {
    if (!is_internal_error(cause))
        return;
    /* Its own entry, or else an unused one or that which ends first. */
    struct lost_refusal *lost = fatal->lost_refusals;
    for (size_t i = 1; i < MOST_LOST_REFUSALS && lost->command != command; i++)
        if (fatal->lost_refusals[i].command == command ||
            fatal->lost_refusals[i].until < lost->until)
            lost = &fatal->lost_refusals[i];
    if (lost->command != command)
        *lost = (struct lost_refusal){.command = command};
    lost->until = clock_after_ms(broker_error_denial_pause_ms(lost->count++));
}

static bool has_lost_refusal(const struct fatal_declarations *fatal,
                             const struct command *command) {
    const command_digest digest = fatal->lost_refusals[0].command ? command_digest_of(command) : 0;
    for (size_t i = 0; digest && i < MOST_LOST_REFUSALS; i++)
        if (fatal->lost_refusals[i].command == digest)
            return clock_now() < fatal->lost_refusals[i].until;
    return false;
}

/* ---- Any cause ---- */

void fatal_declarations_note_loss(struct fatal_declarations *fatal, const warren_error *cause) {
    static const char before_type[] = " exchange type '"; /* "unknown" or "invalid" */
    const char *words = strstr(cause->message, before_type);
    if (words) {
        const char *type = words + strlen(before_type);
        if (fatal->type_count < MOST_UNKNOWN_TYPES)
            text_format(fatal->unknown_types[fatal->type_count], EXCHANGE_TYPE_SIZE, "%.*s",
                        (int)strcspn(type, "'"), type);
        fatal->type_count++;
    } else if (strstr(cause->message, "transient_nonexcl_queues")) {
        fatal->denies_transient_queues = true;
    } else if (!is_internal_error(cause)) {
        *fatal = (struct fatal_declarations){0};
    }
}

static bool is_unknown_type(const struct fatal_declarations *fatal, const char *type) {
    if (fatal->type_count > MOST_UNKNOWN_TYPES)
        return text_starts_with(type, "x-");
    for (size_t i = 0; i < fatal->type_count; i++)
        if (strcmp(fatal->unknown_types[i], type) == 0)
            return true;
    return false;
}

bool fatal_declarations_allow(const struct fatal_declarations *fatal, const struct command *command,
                              warren_error *error) {
    if (has_lost_refusal(fatal, command))
        return error_set(error, WARREN_CONFLICT, "%s: \"%s\"", lost_refusal, name_in(command));
    if (command->passive)
        return true;
    if (command->kind == COMMAND_DECLARE_EXCHANGE &&
        is_unknown_type(fatal, command_exchange_type(command)))
        return error_set(error, WARREN_CONFLICT,
                         "unknown exchange type '%s' for \"%s\": the broker has no plugin for it",
                         command->exchange_type, command->exchange);
    if (command->kind == COMMAND_DECLARE_QUEUE && fatal->denies_transient_queues &&
        !command->durable && !command->exclusive)
        return error_set(error, WARREN_CONFLICT,
                         "the broker denies transient queues that are not exclusive "
                         "(transient_nonexcl_queues): make \"%s\" durable or exclusive",
                         command->queue);
    return true;
}
