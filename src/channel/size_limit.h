/* What a connection has learnt of the broker's max_message_size. The I/O thread owns it.
 *
 * AMQP has no way to ask for it. The broker names it when it refuses a body, and closes the
 * channel, which takes the other work there along. So a body that is larger than any that the
 * broker has confirmed is *untried*, and is sent where a refusal harms nothing else. */
#ifndef CHANNEL_SIZE_LIMIT_H
#define CHANNEL_SIZE_LIMIT_H

#include <stdbool.h>
#include <stddef.h>
#include <warren/error.h>

/* Zero it for each connection. */
struct size_limit {
    size_t limit;     /* 0 until the broker has named it. */
    size_t confirmed; /* The largest body so far. */
    unsigned records; /* How often that has grown. */
    bool has_tried_pack;
};

/* The largest body that is not untried, and not known to be too large. */
size_t size_limit_safe_size(const struct size_limit *size_limit);

static inline bool size_limit_refuses(const struct size_limit *size_limit, size_t size) {
    return size_limit->limit && size > size_limit->limit;
}

static inline bool size_limit_is_untried(const struct size_limit *size_limit, size_t size) {
    return size > size_limit->confirmed && !size_limit->limit &&
           size > size_limit_safe_size(size_limit);
}

/* Fails with WARREN_TOO_LARGE if the broker is known to refuse such a body. */
bool size_limit_check(const struct size_limit *size_limit, size_t size, warren_error *error);

void size_limit_note_confirm(struct size_limit *size_limit, size_t size);

/* For the error that closed a channel. If a size was the cause, it learns the limit, fills in
 * `too_large` and returns that. Otherwise it returns `error`, which may be NULL. */
const warren_error *size_limit_note_error(struct size_limit *size_limit, const warren_error *error,
                                          warren_error *too_large);

#endif
