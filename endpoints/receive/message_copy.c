/* The copy that takes a message's place. No state. */
#include "endpoints/receive/message_copy.h"

#include "channel/origin.h"
#include "core/container.h"
#include "core/limits.h"
#include "endpoints/receive/delay_arrival.h"
#include "endpoints/receive/retry_expiry.h"

enum {
    ROOM_FOR_RETRY = 4 << 10,      /* Our own headers, and the broker's account of the wait. */
    MOST_HEADERS_SIZE = 120 << 10, /* With ours and the properties, a frame of 128 KiB is full. */
};

static size_t size_alone(const struct field *header) {
    struct field alone = *header;
    alone.next = NULL;
    return fields_size(&alone);
}

/* Properties must fit one frame, so the largest headers make way. Halving the bound takes a few
 * passes, however many headers a sender has packed in. */
static void trim_headers(warren_message *copy) {
    int64_t dropped = 0;
    size_t size = fields_size(copy->headers);
    for (size_t bound = MOST_HEADERS_SIZE; size > MOST_HEADERS_SIZE; bound /= 2) {
        for (struct field **link = &copy->headers; *link && size > MOST_HEADERS_SIZE;) {
            if (size_alone(*link) > bound) {
                size -= size_alone(*link);
                *link = (*link)->next;
                dropped++;
            } else {
                link = &(*link)->next;
            }
        }
    }
    if (dropped)
        warren_message_set_header_integer(copy, HEADER_DROPPED, dropped);
}

static const char *const left_behind[] = {HEADER_CC, HEADER_BCC, QUEUE_HISTORY_HEADERS};

bool copy_changes_header(const char *name) {
    for (size_t i = 0; i < LENGTH_OF(left_behind); i++)
        if (strcmp(name, left_behind[i]) == 0)
            return true;
    return strcmp(name, HEADER_ORIGINAL_EXCHANGE) == 0 || strcmp(name, HEADER_ORIGINAL_KEY) == 0 ||
           strcmp(name, HEADER_ORIGINAL_USER_ID) == 0;
}

/* The broker would expire the copy where it waits, and accepts no user_id but our own. */
static void move_to_headers(warren_message *copy) {
    int64_t ms = 0;
    if (message_expiration(copy, &ms))
        warren_message_set_header_integer(copy, HEADER_ORIGINAL_EXPIRATION, ms);
    const char *user_id = message_text(copy, PROPERTY_USER_ID);
    if (user_id)
        warren_message_set_header(copy, HEADER_ORIGINAL_USER_ID, user_id);
    message_set_text(copy, PROPERTY_EXPIRATION, NULL);
    message_set_text(copy, PROPERTY_USER_ID, NULL);
}

warren_message *copy_for_queue(warren_message *message, struct route route) {
    warren_message *copy = message_clone(message);
    if (copy->sealed || copy->fault_kind == WARREN_NO_RESOURCE)
        return copy;
    copy->fault = NULL; /* What could not be decoded is kept as its bytes. */
    copy->fault_kind = WARREN_OK;
    for (size_t i = 0; i < LENGTH_OF(left_behind); i++)
        warren_message_remove_header(copy, left_behind[i]);
    move_to_headers(copy);
    trim_headers(copy);
    origin_write(copy, route);
    return copy;
}

warren_message *copy_for_return(const struct arrival *arrival) {
    static const char *const kept[] = {HEADER_DEAD_REASON, HEADER_DEAD_QUEUE, HEADER_DEAD_AT,
                                       HEADER_DEAD_SERIAL};
    /* A delayed message has its expiration in a header until it arrives. */
    warren_message *message = delay_has_traces(arrival->message)
                                  ? delay_remove_traces(arrival->message)
                                  : warren_message_ref(arrival->message);
    warren_message *copy = copy_for_queue(message, arrival->route);
    for (size_t i = 0; i < LENGTH_OF(kept); i++)
        message_copy_header(copy, message, kept[i]);
    retry_expiry_keep(copy, message);
    warren_message_remove_header(copy, HEADER_ORIGINAL_EXPIRATION);
    message_copy_header(copy, message, HEADER_ORIGINAL_EXPIRATION);
    message_set_text(copy, PROPERTY_EXPIRATION, message_text(message, PROPERTY_EXPIRATION));
    warren_message_release(message);
    return copy;
}

bool has_room_for_retry(const warren_message *message) {
    return fields_size(message->headers) <= LIMIT_HEADERS_SIZE - ROOM_FOR_RETRY;
}
