/* Limits the messages and bytes that a publisher holds. Safe on any thread. */
#include "endpoints/send/publish_window.h"

#include "core/error.h"

#include <inttypes.h>

enum {
    DEFAULT_MAX_MESSAGES = 4096,
    DEFAULT_MAX_BYTES = 32 << 20,
    MOST_MESSAGES = 10000000,
    BYTE_BITS = 40,
    /* The callback of a confirmed message holds only a few hundred bytes, so many may wait. */
    MOST_WAITING_CALLBACKS = 65536,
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

/* A message that is larger than the whole window passes when nothing else is held. */
static bool fits(const struct publish_window *window, uint64_t used, size_t size) {
    return !used ||
           (messages_in(used) < window->max_messages && bytes_in(used) + size <= window->max_bytes);
}

static bool is_held_back(const struct publish_window *window, uint64_t used, size_t size,
                         const struct sender *sender) {
    if (!sender)
        return false;
    const size_t failed_bytes = sender->backlog.bytes;
    return (sender->backlog.count >= MOST_WAITING_CALLBACKS ||
            (failed_bytes && failed_bytes + bytes_in(used) + size > window->max_bytes)) &&
           sender_backlog_applies(sender);
}

static bool try_reserve(struct publish_window *window, size_t size, const struct sender *sender) {
    uint64_t used = atomic_load(&window->used);
    do {
        if (!fits(window, used, size) || is_held_back(window, used, size, sender))
            return false;
    } while (!atomic_compare_exchange_weak(&window->used, &used, used + ONE_MESSAGE + size));
    return true;
}

static bool report_full(const struct publish_window *window, size_t size,
                        const struct sender *sender, warren_error *error) {
    const uint64_t used = atomic_load(&window->used);
    if (is_held_back(window, used, size, sender))
        return error_set(
            error, WARREN_FULL,
            "the publisher's buffer is full: %zu callbacks, which hold %zu bytes, wait "
            "for process \"%s\"",
            atomic_load(&sender->backlog.count), atomic_load(&sender->backlog.bytes),
            sender->process->name);
    return error_set(error, WARREN_FULL,
                     "the publisher's buffer is full: %" PRIu64 " messages of %" PRIu64
                     " bytes in all wait for the broker",
                     messages_in(used), bytes_in(used));
}

bool publish_window_reserve(struct publish_window *window, size_t size, const struct sender *sender,
                            unsigned timeout_ms, warren_error *error) {
    if (try_reserve(window, size, sender))
        return true;
    const instant deadline = deadline_for(timeout_ms);
    for (bool may_wait = timeout_ms > 0; may_wait;) {
        warren_future *room = condition_future(&window->room, error);
        if (!room)
            return false;
        const bool is_reserved = try_reserve(window, size, sender);
        may_wait = !is_reserved && future_await(room, deadline);
        warren_future_release(room);
        if (is_reserved || try_reserve(window, size, sender))
            return true;
    }
    return (timeout_ms == 0 || future_may_wait(error)) && report_full(window, size, sender, error);
}

void publish_window_release(struct publish_window *window, size_t messages, size_t bytes) {
    const uint64_t share = messages * ONE_MESSAGE + bytes;
    const uint64_t used = atomic_fetch_sub(&window->used, share) - share;
    /* Waking a blocked thread for every confirm would cost more than sending the message. */
    if (messages_in(used) <= window->max_messages * 3 / 4 &&
        bytes_in(used) <= window->max_bytes * 3 / 4)
        condition_broadcast(&window->room, NULL);
}

void publish_window_note_backlog(struct publish_window *window, size_t bytes, size_t left) {
    if (bytes || left == MOST_WAITING_CALLBACKS - 1)
        condition_broadcast(&window->room, NULL);
}
