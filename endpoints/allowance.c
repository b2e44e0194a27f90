/* The bound on a publisher's unconfirmed messages and bytes. Any thread. */
#include "endpoints/allowance.h"

#include "core/error.h"

#include <inttypes.h>

enum {
    DEFAULT_MAX_MESSAGES = 4096,
    DEFAULT_MAX_BYTES = 32 << 20,
    MOST_MESSAGES = 10000000,
    BYTE_BITS = 40,
};

#define ONE_MESSAGE ((uint64_t)1 << BYTE_BITS)
#define MOST_BYTES (ONE_MESSAGE / 2)

static uint64_t messages_in(uint64_t used) {
    return used >> BYTE_BITS;
}

static uint64_t bytes_in(uint64_t used) {
    return used % ONE_MESSAGE;
}

bool allowance_init(struct allowance *allowance, unsigned max_messages, size_t max_bytes,
                    warren_error *error) {
    *allowance = (struct allowance){
        .max_messages = max_messages ? max_messages : DEFAULT_MAX_MESSAGES,
        .max_bytes = max_bytes ? max_bytes : DEFAULT_MAX_BYTES,
    };
    if (allowance->max_bytes > MOST_BYTES)
        allowance->max_bytes = MOST_BYTES;
    notice_init(&allowance->room);
    return option_at_most("max_messages", max_messages, MOST_MESSAGES, error);
}

void allowance_destroy(struct allowance *allowance) {
    notice_destroy(&allowance->room);
}

static bool try_take(struct allowance *allowance, size_t size) {
    uint64_t used = atomic_load(&allowance->used);
    do {
        if (used && (messages_in(used) >= allowance->max_messages ||
                     bytes_in(used) + size > allowance->max_bytes))
            return false;
    } while (!atomic_compare_exchange_weak(&allowance->used, &used, used + ONE_MESSAGE + size));
    return true;
}

bool allowance_take(struct allowance *allowance, size_t size, unsigned timeout_ms,
                    warren_error *error) {
    if (try_take(allowance, size))
        return true;
    const instant deadline = deadline_for(timeout_ms);
    for (bool may_wait = timeout_ms > 0; may_wait;) {
        warren_future *room = notice_next(&allowance->room, error);
        if (!room)
            return false;
        bool is_taken = try_take(allowance, size);
        may_wait = !is_taken && future_await(room, deadline);
        warren_future_release(room);
        if (is_taken || try_take(allowance, size))
            return true;
    }
    if (timeout_ms > 0 && !future_may_wait(error))
        return false;
    const uint64_t used = atomic_load(&allowance->used);
    return error_set(error, WARREN_FULL,
                     "the publisher's buffer is full: %" PRIu64 " messages of %" PRIu64
                     " bytes in all wait for the broker",
                     messages_in(used), bytes_in(used));
}

void allowance_give_back(struct allowance *allowance, size_t messages, size_t bytes) {
    const uint64_t share = messages * ONE_MESSAGE + bytes;
    const uint64_t used = atomic_fetch_sub(&allowance->used, share) - share;
    /* Waking a sender for every freed place would cost more than the message does. */
    if (messages_in(used) <= allowance->max_messages * 3 / 4 &&
        bytes_in(used) <= allowance->max_bytes * 3 / 4)
        notice_give(&allowance->room, NULL);
}
