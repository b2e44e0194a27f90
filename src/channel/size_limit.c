/* What a connection has learnt of the broker's max_message_size. The I/O thread owns it. */
#include "channel/size_limit.h"

#include "channel/broker_error.h"
#include "core/error.h"

enum {
    ALWAYS_SAFE_SIZE = 1024, /* A limit below this is found too, but at the cost of a channel. */
    /* An untried body costs a round trip. If bodies keep growing, only each eighth more is tried.
     */
    EXACT_RECORDS = 64,
    GROWTH_DIVISOR = 8,
};

size_t size_limit_safe_size(const struct size_limit *size_limit) {
    if (size_limit->limit)
        return size_limit->limit;
    const size_t confirmed = size_limit->confirmed;
    const size_t margin = size_limit->records < EXACT_RECORDS ? 0 : confirmed / GROWTH_DIVISOR;
    return confirmed + margin > ALWAYS_SAFE_SIZE ? confirmed + margin : ALWAYS_SAFE_SIZE;
}

bool size_limit_check(const struct size_limit *size_limit, size_t size, warren_error *error) {
    return !size_limit_refuses(size_limit, size) ||
           error_set(error, WARREN_TOO_LARGE,
                     "the body has %zu bytes; the broker's max_message_size is %zu", size,
                     size_limit->limit);
}

void size_limit_note_confirm(struct size_limit *size_limit, size_t size) {
    if (size <= size_limit->confirmed)
        return;
    size_limit->confirmed = size;
    size_limit->records += size > ALWAYS_SAFE_SIZE;
}

const warren_error *size_limit_note_error(struct size_limit *size_limit, const warren_error *error,
                                          warren_error *too_large) {
    uint64_t size = 0;
    uint64_t limit = 0;
    if (!error || !broker_error_read_sizes(error, &size, &limit))
        return error;
    size_limit->limit = limit;
    size_limit_check(size_limit, size, too_large);
    return too_large;
}
