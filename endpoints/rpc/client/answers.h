/* A call with many answers, which wait here between the I/O thread and their one reader. */
#ifndef ENDPOINTS_RPC_CLIENT_ANSWERS_H
#define ENDPOINTS_RPC_CLIENT_ANSWERS_H

#include "dispatch/condition.h"
#include "endpoints/rpc/client/call.h"

#include <warren/answers.h>

enum { MOST_UNREAD_ANSWERS = 65535 };

/* On the reader's thread: takes what arrived and returns what the user gets. NULL with `error` set
 * ends the call; NULL without it skips the answer. */
typedef warren_message *answer_reader(warren_answers *answers, warren_message *arrived,
                                      warren_error *error);

/* The first part of its form's struct. The call's future is done when no more will arrive. */
struct warren_answers {
    struct call call;
    answer_reader *read;
    struct command control; /* Declares the exchange on which it reaches workers. */
    struct watcher on_end;
    struct watcher on_end_with_callback; /* For warren_answers_each. */
    struct condition change;
    pthread_mutex_t lock;
    STAILQ_HEAD(, unread_answer) unread; /* Under the lock. */

    /* The reader's, once it has come upon a failure. */
    const warren_error *failure;
    warren_message *failure_message; /* May be NULL even so. */
};

static inline warren_answers *answers_of(struct call *call) {
    return (warren_answers *)call;
}

/* call_new for a form that reads its replies, and whose `destroy` calls answers_destroy. */
warren_answers *answers_new(warren_rpc_client *client, const struct call_form *form,
                            answer_reader *read, const struct call_order *order,
                            warren_error *error);
void answers_destroy(struct call *call);

/* call_submit for the same. Returns `answers`, or releases it and returns NULL. */
warren_answers *answers_submit(warren_answers *answers, const struct call_order *order,
                               warren_error *error);

/* On the I/O thread. `answer` is borrowed. Without memory it ends the call and returns false. */
bool answers_add(warren_answers *answers, warren_message *answer);

enum answers_state { ANSWERS_GIVEN, ANSWERS_PENDING, ANSWERS_ENDED };

/* On the reader's thread, without waiting: a new answer, or at the end the outcome, which is
 * borrowed and NULL for success. */
enum answers_state answers_take(warren_answers *answers, warren_message **answer,
                                const warren_error **outcome);

#endif
