/* Calls that have many answers: the parts of a streaming reply, or one reply from every worker. */
#ifndef WARREN_ANSWERS_H
#define WARREN_ANSWERS_H

#include <warren/rpc.h>

WARREN_BEGIN_API

/* The answers to one such call. Either read them with warren_answers_next and then close this, or
 * pass this to warren_answers_each. Like a future, it stays valid after its client and its node
 * have closed. */
typedef struct warren_answers warren_answers;

typedef struct warren_call_stream_options {
    /* How long the worker may send nothing while the window has room. Default: the client's
     * timeout. Only the conversation's deadline limits the total time of the reply. */
    unsigned timeout_ms;
    /* The most parts that may be in transit or unread. Default 32, at most 65,535. */
    unsigned window;
    warren_conversation *conversation; /* Default: the current conversation. */
    WARREN_RESERVED;
} warren_call_stream_options;

/* Calls an operation that sends a streaming reply (parts.h), and returns a new handle. The answers
 * are the parts, in order and without duplicates, followed by the result unless that is empty. If
 * the operation does not stream, its result is the only answer. Takes `arguments`, which may be
 * NULL. */
warren_answers *warren_call_stream(warren_rpc_client *client, const char *operation,
                                   warren_message *arguments,
                                   const warren_call_stream_options *options, warren_error *error);

typedef struct warren_call_all_options {
    /* How long to collect replies. Default: the client's timeout. It is cut to the time that the
     * conversation has left. */
    unsigned timeout_ms;
    unsigned count; /* Ends the call when this many workers have answered. At most 65,535. */
    warren_conversation *conversation; /* Default: the current conversation. */
    WARREN_RESERVED;
} warren_call_all_options;

/* Calls every worker of the service, and returns a new handle. The answers are the workers'
 * replies, including failures, in the order that they arrive. If there is no worker, the call fails
 * at once with WARREN_NOT_FOUND. If no worker has answered by the deadline, or fewer than `count`,
 * it fails with WARREN_TIMEOUT. Takes `arguments`, which may be NULL. */
warren_answers *warren_call_all(warren_rpc_client *client, const char *operation,
                                warren_message *arguments, const warren_call_all_options *options,
                                warren_error *error);

/* Waits for the next answer and returns it as a new message. A task yields while it waits. After
 * the last answer, this returns NULL and always fills in `error`, whose kind is WARREN_OK if the
 * call succeeded. Only one thread at a time may call this on a handle. */
warren_message *warren_answers_next(warren_answers *answers, warren_error *error);

/* Cancels the call if it has not ended, and drops the unread answers. */
void warren_answers_close(warren_answers *answers);

/* Receives one answer, which is borrowed until the callback returns. */
typedef void warren_answer_callback(warren_message *answer, void *state);

/* Takes `answers`, and runs `callback` for each answer. It runs on the client's process, in the
 * conversation that is current now. Returns a new future for the call's outcome, which completes
 * after the last callback. Cancelling the future cancels the call, and no further callback
 * starts. */
warren_future *warren_answers_each(warren_answers *answers, warren_answer_callback *callback,
                                   void *state, warren_error *error);

/* For an answer to warren_call_all, returns the id of the worker's process (borrowed), or NULL. */
const char *warren_answer_worker(const warren_message *answer);

/* For an answer to warren_call_all, returns false if the worker replied with a failure, and stores
 * that failure in `error`. */
bool warren_answer_succeeded(warren_message *answer, warren_error *error);

WARREN_END_API

#endif
