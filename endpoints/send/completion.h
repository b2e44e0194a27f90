/* How the outcome of a call or a publication reaches the program: through a future, or through a
 * callback on the sender's control thread. The I/O thread completes it.
 *
 * An outcome that waits for the control thread counts in its sender's backlog. That also holds for
 * a callback that warren_future_then has attached on the sender's process. */
#ifndef ENDPOINTS_SEND_COMPLETION_H
#define ENDPOINTS_SEND_COMPLETION_H

#include "dispatch/future.h"
#include "endpoints/send/sender.h"

struct completion {
    warren_future future; /* Holds the outcome and counts the references. */
    struct sender *sender;
    /* The next four are optional, and set before the operation is submitted. A completion with a
     * callback must not give its future to anyone else. */
    warren_result_callback *callback;
    void *state;
    warren_conversation *conversation; /* A reference. The callback runs in it. */
    size_t failed_size;                /* The bytes that the result of a failure holds. */
    struct work work;                  /* Its owner may use this until completion_finish. */
    atomic_uint waiting_readers;
};

/* Starts with one reference. `type->destroy` must call completion_destroy. If the program gets the
 * future, `type->on_continuation` must be completion_on_continuation. */
void completion_init(struct completion *completion, struct sender *sender,
                     const struct future_type *type);
void completion_destroy(struct completion *completion);
void completion_on_continuation(warren_future *future, const warren_process *process,
                                bool is_waiting);

/* Call it once, holding a reference. Takes `result` and copies `error`. Either may be NULL. */
void completion_finish(struct completion *completion, warren_message *result,
                       const warren_error *error);

/* Any thread, once the future is done. Notes that a reader other than `callback` has begun, or
 * ceased, to wait for the control thread. */
void completion_note_reader(struct completion *completion, bool is_waiting);

#endif
