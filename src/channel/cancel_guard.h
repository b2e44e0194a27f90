/* Keeps a consumer from cancelling, to pause or to change its prefetch, where that does harm. An
 * auto-delete queue would go with its messages, and an exclusive consumer's place to a rival. The
 * I/O thread owns it.
 *
 * A queue that Warren does not declare may be auto-delete. To find out, the consumer declares it
 * with an invalid argument, which can create nothing. The broker's refusal names the first setting
 * that differs, and it compares `durable`, `auto_delete` and the arguments in that order. */
#ifndef CHANNEL_CANCEL_GUARD_H
#define CHANNEL_CANCEL_GUARD_H

#include "transport/command.h"

struct consumer;

/* The size of the broker's answer, without the names of the queue and the vhost. */
enum { CANCEL_GUARD_ANSWER_BYTES = 160 };

struct cancel_guard {
    /* Set by the owner before consumer_start. */
    bool forbids;
    bool may_ask; /* It forbids only because the queue's settings are unknown. */

    enum { GUARD_ASKS_AS_DURABLE, GUARD_ASKS_AS_TRANSIENT, GUARD_HAS_ASKED } step;
    /* It forbids because it got no answer. A pause may still cancel once the queue has another
     * consumer, which then keeps the queue. */
    bool is_unanswered;
};

bool cancel_guard_must_ask(const struct consumer *consumer);

/* The caller releases the arguments, which are NULL without memory. */
struct command cancel_guard_question(const struct cancel_guard *guard);

/* Both return false if `error` is no answer to the question. The first needs no consumer. */
bool cancel_guard_read_refusal(struct cancel_guard *guard, const warren_error *error);
bool cancel_guard_note_refusal(struct consumer *consumer, const warren_error *error);

/* For an answer that is known in some other way. */
void cancel_guard_conclude(struct consumer *consumer, bool forbids);

#endif
