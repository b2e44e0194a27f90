/* What a listener does with a message that has come through the delay ladder. No state. */
#include "endpoints/receive/delay_arrival.h"

#include "core/container.h"
#include "core/limits.h"
#include "core/text.h"
#include "endpoints/send/delay_ladder.h"
#include "endpoints/send/delay_message.h"

/* The newest comes first. */
static struct field *deaths_of(const warren_message *message) {
    const struct field *header = field_find(message->headers, HEADER_DEATH);
    return header && header->kind == FIELD_LIST ? header->items : NULL;
}

static const char *queue_of(const struct field *death) {
    return death && death->kind == FIELD_TABLE ? field_text(field_find(death->items, "queue"))
                                               : NULL;
}

static bool is_from_exit(const struct field *death, const char *exit) {
    const char *queue = queue_of(death);
    return queue && exit && strcmp(queue, exit) == 0;
}

/* A message that was retried or dead-lettered since has no expiration, like any other. */
static bool read_expiration(const warren_message *message, int64_t *ms) {
    return is_from_exit(deaths_of(message), warren_message_header(message, HEADER_DELAY_EXIT)) &&
           warren_message_header_integer(message, HEADER_DELAY_EXPIRATION, ms) && *ms >= 0 &&
           *ms <= LIMIT_EXPIRATION_MS;
}

/* The exit's entry has the second in which the message went to its queue. Counting from the end of
 * that second, and not from the due time, keeps a late message from expiring before it arrives. */
bool delay_has_expired(const warren_message *message) {
    int64_t expiration_ms = 0;
    if (!read_expiration(message, &expiration_ms))
        return false;
    const struct field *time = field_find(deaths_of(message)->items, "time");
    return time && time->kind == FIELD_TIMESTAMP &&
           (clock_epoch_ms() - expiration_ms) / MS_PER_SECOND > time->integer;
}

static void set_first_death(warren_message *copy, const struct field *death) {
    static const char *const names[][2] = {{"x-first-death-queue", "queue"},
                                           {"x-first-death-reason", "reason"},
                                           {"x-first-death-exchange", "exchange"}};
    for (size_t i = 0; i < LENGTH_OF(names); i++) {
        const char *value = death && death->kind == FIELD_TABLE
                                ? field_text(field_find(death->items, names[i][1]))
                                : NULL;
        if (value)
            warren_message_set_header(copy, names[i][0], value);
        else
            warren_message_remove_header(copy, names[i][0]);
    }
}

/* They are known by name, because RabbitMQ 3.10 reverses the older entries when it adds one. */
static void remove_deaths(warren_message *copy, const char *exit) {
    static const char *const without_deaths[] = {HEADER_DEATH, "x-last-death-queue",
                                                 "x-last-death-reason", "x-last-death-exchange"};
    const struct field *from_exit = deaths_of(copy);
    while (from_exit && !is_from_exit(from_exit, exit))
        from_exit = from_exit->next;
    if (!from_exit)
        return;
    struct field *header = copy->headers;
    while (strcmp(header->name, HEADER_DEATH) != 0)
        header = header->next;
    const struct field *oldest_kept = NULL;
    for (struct field **link = &header->items; *link;) {
        const char *queue = queue_of(*link);
        if (queue && delay_is_same_ladder(queue, exit)) {
            *link = (*link)->next;
        } else {
            oldest_kept = *link;
            link = &(*link)->next;
        }
    }
    set_first_death(copy, oldest_kept);
    for (size_t i = 0; !oldest_kept && i < LENGTH_OF(without_deaths); i++)
        warren_message_remove_header(copy, without_deaths[i]);
}

warren_message *delay_remove_traces(warren_message *message) {
    warren_message *copy = message_clone(message);
    int64_t expiration_ms = 0;
    if (message_is_sound(copy)) {
        if (read_expiration(message, &expiration_ms))
            warren_message_set_property_integer(copy, WARREN_PROPERTY_EXPIRATION, expiration_ms);
        remove_deaths(copy, warren_message_header(message, HEADER_DELAY_EXIT));
        delay_remove_routing(copy);
    }
    if (!message_is_sound(copy)) {
        warren_message_release(copy);
        return warren_message_ref(message);
    }
    message_seal(copy);
    return copy;
}
