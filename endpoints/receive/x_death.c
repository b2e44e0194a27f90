/* Reads the x-death header. No state. */
#include "endpoints/receive/x_death.h"

#include "core/clock.h"
#include "core/headers.h"

#include <limits.h>
#include <string.h>

static const char *text_in(const struct field *field) {
    const char *text = field_text(field);
    return text ? text : "";
}

static const struct field *items_of(const struct field *field, enum field_kind kind) {
    return field && field->kind == kind ? field->items : NULL;
}

/* Any publisher can set the header, so nothing in it is taken for granted. */
static struct death read_entry(const struct field *entry) {
    const struct field *fields = items_of(entry, FIELD_TABLE);
    const struct field *time = field_find(fields, "time");
    const bool has_time = time && (time->kind == FIELD_TIMESTAMP || time->kind == FIELD_INTEGER) &&
                          time->integer > 0 && time->integer < INT64_MAX / MS_PER_SECOND;
    int64_t count = 0;
    if (!field_integer(field_find(fields, "count"), &count) || count < 1)
        count = 1;
    return (struct death){
        .queue = text_in(field_find(fields, "queue")),
        .reason = text_in(field_find(fields, "reason")),
        /* Any later keys are from the CC header. */
        .route = {text_in(field_find(fields, "exchange")),
                  text_in(items_of(field_find(fields, "routing-keys"), FIELD_LIST))},
        .count = count < INT_MAX ? (unsigned)count : INT_MAX,
        .time_ms = has_time ? time->integer * MS_PER_SECOND : 0,
    };
}

static const struct field *first_entry(const warren_message *message) {
    return items_of(field_find(message->headers, HEADER_DEATH), FIELD_LIST);
}

unsigned x_death_rejections(const warren_message *message, const char *queue) {
    for (const struct field *entry = first_entry(message); entry; entry = entry->next) {
        const struct death death = read_entry(entry);
        if (strcmp(death.queue, queue) == 0 && strcmp(death.reason, "rejected") == 0)
            return death.count;
    }
    return 0;
}

/* A message leaves a retry queue or a delay queue by expiring. */
static bool was_only_waiting(const struct death *death, const char *space) {
    if (strcmp(death->reason, "expired") != 0 || !text_starts_with(death->queue, space))
        return false;
    const char *rest = death->queue + strlen(space);
    return text_starts_with(rest, ".retry.") || text_starts_with(rest, ".delay.");
}

bool x_death_find(const warren_message *message, const char *space, const char *dead_queue,
                  struct death *death) {
    for (const struct field *entry = first_entry(message); entry; entry = entry->next) {
        const struct death next = read_entry(entry);
        if (*next.queue && strcmp(next.queue, dead_queue) != 0 && !was_only_waiting(&next, space)) {
            *death = next;
            return true;
        }
    }
    return false;
}
