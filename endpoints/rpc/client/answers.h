/* A call with many answers: a streamed reply, or a call to every worker. The I/O thread queues the
 * answers here, and one reader takes them. */
#ifndef ENDPOINTS_RPC_CLIENT_ANSWERS_H
#define ENDPOINTS_RPC_CLIENT_ANSWERS_H

#include "dispatch/condition.h"
#include "endpoints/rpc/client/call.h"

#include <warren/answers.h>

enum { MOST_UNREAD_ANSWERS = 65535 };

/* Runs on the reader's thread. Takes the message that arrived, and returns the one that the user
 * gets. Returning NULL skips the answer, or ends the call if `error` is set. */
typedef warren_message *answer_reader(warren_answers *answers, warren_message *arrived,
                                      warren_error *error);

/* The first member of its type's struct. The call's future is done when no more answers will
 * arrive. */
struct warren_answers {
    struct call call;
    answer_reader *read;
    struct command control; /* Declares the control exchange, through which it reaches workers. */
    struct watcher on_end;
    struct watcher on_end_with_callback; /* For warren_answers_each. */
    struct condition change;
    pthread_mutex_t lock;
    STAILQ_HEAD(, unread_answer) unread; /* Under the lock. */

    /* The reader sets these two when it reads a failure. */
    const warren_error *failure;
    warren_message *failure_message; /* May be NULL even then. */
};

static inline warren_answers *answers_of(struct call *call) {
    return (warren_answers *)call;
}

/* Like call_new. The type must have `reads_replies`, and its `destroy` must call answers_destroy.
 */
warren_answers *answers_new(warren_rpc_client *client, const struct call_type *type,
                            answer_reader *read, const struct call_spec *spec, warren_error *error);
void answers_destroy(struct call *call);

/* Like call_submit. Returns `answers`, or releases it and returns NULL. */
warren_answers *answers_submit(warren_answers *answers, const struct call_spec *spec,
                               warren_error *error);

/* On the I/O thread. `answer` is borrowed. If out of memory, ends the call and returns false. */
bool answers_add(warren_answers *answers, warren_message *answer);

enum answers_state { ANSWERS_GIVEN, ANSWERS_PENDING, ANSWERS_ENDED };

/* On the reader's thread. Never waits. Sets `*answer` to a new reference, or at the end sets
 * `*outcome`, which is borrowed and is NULL for success. */
enum answers_state answers_take(warren_answers *answers, warren_message **answer,
                                const warren_error **outcome);

#endif
