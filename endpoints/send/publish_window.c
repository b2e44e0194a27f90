/* The bound on a publisher's unconfirmed messages and bytes. Any thread. */
#include "endpoints/send/publish_window.h"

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

bool publish_window_init(struct publish_window *window, unsigned max_messages, size_t max_bytes,
                         warren_error *error) {
    *window = (struct publish_window){
        .max_messages = max_messages ? max_messages : DEFAULT_MAX_MESSAGES,
        .max_bytes = max_bytes ? max_bytes : DEFAULT_MAX_BYTES,
    };
    if (window->max_bytes > MOST_BYTES)
        window->max_bytes = MOST_BYTES;
    condition_init(&window->room);
    return option_at_most("max_messages", max_messages, MOST_MESSAGES, error);
}

void publish_window_destroy(struct publish_window *window) {
    condition_destroy(&window->room);
}

static bool try_take(struct publish_window *window, size_t size) {
    uint64_t used = atomic_load(&window->used);
    do {
        if (used && (messages_in(used) >= window->max_messages ||
                     bytes_in(used) + size > window->max_bytes))
            return false;
    } while (!atomic_compare_exchange_weak(&window->used, &used, used + ONE_MESSAGE + size));
    return true;
}

bool publish_window_take(struct publish_window *window, size_t size, unsigned timeout_ms,
                         warren_error *error) {
    if (try_take(window, size))
        return true;
    const instant deadline = deadline_for(timeout_ms);
    for (bool may_wait = timeout_ms > 0; may_wait;) {
        warren_future *room = condition_future(&window->room, error);
        if (!room)
            return false;
        bool is_taken = try_take(window, size);
        may_wait = !is_taken && future_await(room, deadline);
        warren_future_release(room);
        if (is_taken || try_take(window, size))
            return true;
    }
    if (timeout_ms > 0 && !future_may_wait(error))
        return false;
    const uint64_t used = atomic_load(&window->used);
    return error_set(error, WARREN_FULL,
                     "the publisher's buffer is full: %" PRIu64 " messages of %" PRIu64
                     " bytes in all wait for the broker",
                     messages_in(used), bytes_in(used));
}

void publish_window_give_back(struct publish_window *window, size_t messages, size_t bytes) {
    const uint64_t share = messages * ONE_MESSAGE + bytes;
    const uint64_t used = atomic_fetch_sub(&window->used, share) - share;
    /* Waking a sender for every freed place would cost more than the message does. */
    if (messages_in(used) <= window->max_messages * 3 / 4 &&
        bytes_in(used) <= window->max_bytes * 3 / 4)
        condition_broadcast(&window->room, NULL);
}
