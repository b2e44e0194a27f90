/* Limits the messages and bytes that a publisher holds. Safe on any thread. */
#ifndef ENDPOINTS_SEND_PUBLISH_WINDOW_H
#define ENDPOINTS_SEND_PUBLISH_WINDOW_H

#include "dispatch/condition.h"
#include "endpoints/send/sender.h"

struct publish_window {
    /* The unconfirmed messages and their bytes share a word, so one atomic step changes both. */
    _Atomic uint64_t used;
    uint64_t max_messages;
    uint64_t max_bytes;
    struct condition room;
};

/* A limit of zero means the default. Call publish_window_destroy even if this fails. */
bool publish_window_init(struct publish_window *window, unsigned max_messages, size_t max_bytes,
                         warren_error *error);
void publish_window_destroy(struct publish_window *window);

/* Reserves room for one message of `size` bytes. Waits up to `timeout_ms`, and then fails with
 * WARREN_FULL. If the message's outcome could join a sender's backlog, pass that `sender`, and its
 * backlog counts too. Otherwise pass NULL. */
bool publish_window_reserve(struct publish_window *window, size_t size, const struct sender *sender,
                            unsigned timeout_ms, warren_error *error);

void publish_window_release(struct publish_window *window, size_t messages, size_t bytes);

/* Takes the arguments of sender_type's `backlog_shrank`. */
void publish_window_note_backlog(struct publish_window *window, size_t bytes, size_t left);

#endif
