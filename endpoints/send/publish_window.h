/* The bound on a publisher's unconfirmed messages and bytes. Any thread. */
#ifndef ENDPOINTS_SEND_PUBLISH_WINDOW_H
#define ENDPOINTS_SEND_PUBLISH_WINDOW_H

#include "dispatch/condition.h"

struct publish_window {
    _Atomic uint64_t used; /* Messages and bytes in one word, so that one step changes both. */
    uint64_t max_messages;
    uint64_t max_bytes;
    struct condition room;
};

/* Zero means the default. Whatever it returns, publish_window_destroy undoes it. */
bool publish_window_init(struct publish_window *window, unsigned max_messages, size_t max_bytes,
                         warren_error *error);
void publish_window_destroy(struct publish_window *window);

/* Makes room for one message, waiting up to `timeout_ms` for it. Else WARREN_FULL. */
bool publish_window_take(struct publish_window *window, size_t size, unsigned timeout_ms,
                         warren_error *error);

void publish_window_give_back(struct publish_window *window, size_t messages, size_t bytes);

#endif
