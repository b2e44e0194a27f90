/* The bound on a publisher's unconfirmed messages and bytes. Any thread. */
#ifndef ENDPOINTS_ALLOWANCE_H
#define ENDPOINTS_ALLOWANCE_H

#include "dispatch/notice.h"

struct allowance {
    _Atomic uint64_t used; /* Messages and bytes in one word, so that one step changes both. */
    uint64_t max_messages;
    uint64_t max_bytes;
    struct notice room;
};

/* Zero means the default. Whatever it returns, allowance_destroy undoes it. */
bool allowance_init(struct allowance *allowance, unsigned max_messages, size_t max_bytes,
                    warren_error *error);
void allowance_destroy(struct allowance *allowance);

/* Makes room for one message, waiting up to `timeout_ms` for it. Else WARREN_FULL. */
bool allowance_take(struct allowance *allowance, size_t size, unsigned timeout_ms,
                    warren_error *error);

void allowance_give_back(struct allowance *allowance, size_t messages, size_t bytes);

#endif
