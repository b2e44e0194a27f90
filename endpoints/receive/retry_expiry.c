/* A message's own expiration across retries. No state. */
#include "endpoints/receive/retry_expiry.h"

#include "core/error.h"
#include "core/headers.h"
#include "core/limits.h"
#include "endpoints/receive/retry.h"

#include <inttypes.h>

/* For the way to the retry queue and back, and for clocks that differ a little. */
enum { ALLOWANCE_MS = 1000 };

static bool read_expiration(const warren_message *message, int64_t *ms) {
    return warren_message_header_integer(message, HEADER_ORIGINAL_EXPIRATION, ms) && *ms >= 0 &&
           *ms <= LIMIT_EXPIRATION_MS;
}

/* An older release keeps this header through its own retries and replays. So the header names the
 * attempt that it is for. */
static void write_expiry(warren_message *retry, unsigned attempts, int64_t time_ms) {
    struct field time = {.kind = FIELD_INTEGER, .integer = time_ms};
    struct field attempt = {.next = &time, .kind = FIELD_INTEGER, .integer = attempts};
    message_set_field(
        retry, &(struct field){.name = HEADER_RETRY_EXPIRY, .kind = FIELD_LIST, .items = &attempt});
}

/* A retry may leave its retry queue late: after an alarm, or behind one of a higher priority. The
 * broker's latest entry in x-death has the second in which it did. Returns 0 if there is none. */
static int64_t left_at_ms(const warren_message *retry) {
    const struct field *deaths = field_find(retry->headers, HEADER_DEATH);
    const struct field *latest = deaths && deaths->kind == FIELD_LIST ? deaths->items : NULL;
    const struct field *time =
        latest && latest->kind == FIELD_TABLE ? field_find(latest->items, "time") : NULL;
    return time && time->kind == FIELD_TIMESTAMP && (uint64_t)time->integer <= UINT32_MAX
               ? time->integer * MS_PER_SECOND
               : 0;
}

/* Returns false if this attempt does not expire. */
static bool read_expiry(const warren_message *retry, int64_t *time_ms) {
    const struct field *header = field_find(retry->headers, HEADER_RETRY_EXPIRY);
    int64_t attempts = 0;
    int64_t ms = 0;
    if (!header || header->kind != FIELD_LIST || !field_integer(header->items, &attempts) ||
        attempts != attempts_before(retry) || !field_integer(header->items->next, time_ms) ||
        !read_expiration(retry, &ms))
        return false;
    const int64_t later_ms = left_at_ms(retry) + ms + ALLOWANCE_MS;
    if (later_ms > *time_ms)
        *time_ms = later_ms;
    return true;
}

void retry_expiry_write(warren_message *retry, unsigned attempts, int64_t due_ms) {
    int64_t ms = 0;
    if (read_expiration(retry, &ms))
        write_expiry(retry, attempts, due_ms + ms + ALLOWANCE_MS);
}

void retry_expiry_keep(warren_message *copy, const warren_message *original) {
    int64_t time_ms = 0;
    if (read_expiry(original, &time_ms))
        write_expiry(copy, attempts_before(original), time_ms);
}

/* As at the broker, only the wait in the queue counts, and not the wait in the listener. */
static bool has_expired(const struct delivery *delivery) {
    int64_t time_ms = 0;
    return read_expiry(delivery->arrived, &time_ms) &&
           clock_to_epoch_ms(delivery->receipt.arrived_at) > time_ms;
}

bool retry_expiry_admit(struct delivery *delivery, warren_error *error) {
    warren_message **message = &delivery->conversation.message;
    int64_t ms = 0;
    if (!(*message)->headers || (*message)->properties[PROPERTY_EXPIRATION] ||
        !read_expiration(*message, &ms))
        return true;
    if (has_expired(delivery))
        return error_set(error, WARREN_TIMEOUT,
                         "expired: its retry waited in the queue for longer than the message's "
                         "expiration of %" PRId64 " ms",
                         ms);
    warren_message *restored = message_clone(*message);
    warren_message_set_property_integer(restored, WARREN_PROPERTY_EXPIRATION, ms);
    warren_message_remove_header(restored, HEADER_ORIGINAL_EXPIRATION);
    warren_message_remove_header(restored, HEADER_RETRY_EXPIRY);
    return message_replace_if(message_check(restored, SIZE_MAX, error), message, restored);
}
