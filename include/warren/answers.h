/* Calls that have many answers: the parts of a streaming reply, or one reply from every worker. */
#ifndef WARREN_ANSWERS_H
#define WARREN_ANSWERS_H

#include <warren/rpc.h>

WARREN_BEGIN_API

/* One such call. Read it with warren_answers_next and close it, or give it to warren_answers_each.
 * Like a future, it outlasts its client and its node. */
typedef struct warren_answers warren_answers;

typedef struct warren_call_stream_options {
    /* The longest that the worker may be silent while it has credit. Default: the client's timeout.
     * Only the conversation's deadline limits the stream as a whole. */
    unsigned timeout_ms;
    unsigned window; /* Parts that may be on their way or unread. Default 32, at most 65,535. */
    warren_conversation *conversation; /* Default: the current one. */
    WARREN_RESERVED;
} warren_call_stream_options;

/* New: the parts that a streaming operation sends (parts.h), in order and without duplicates, then
 * its result unless that is empty. Any other operation gives its result as the one answer.
 * Takes `arguments`, which may be NULL. */
warren_answers *warren_call_stream(warren_rpc_client *client, const char *operation,
                                   warren_message *arguments,
                                   const warren_call_stream_options *options, warren_error *error);

typedef struct warren_call_all_options {
    /* How long to collect. Default: the client's timeout. Never more than the conversation has. */
    unsigned timeout_ms;
    unsigned count; /* Ends as soon as this many have answered. At most 65,535. */
    warren_conversation *conversation; /* Default: the current one. */
    WARREN_RESERVED;
} warren_call_all_options;

/* New: the reply of every worker of the service, failures too, as they come. It fails at once with
 * WARREN_NOT_FOUND if there is no worker, and at the deadline with WARREN_TIMEOUT if none or fewer
 * than `count` have answered. Takes `arguments`, which may be NULL. */
warren_answers *warren_call_all(warren_rpc_client *client, const char *operation,
                                warren_message *arguments, const warren_call_all_options *options,
                                warren_error *error);

/* Waits for the next answer, which is new. After the last it returns NULL and fills in `error`
 * either way: its kind is WARREN_OK if the call ended well. A task steps aside meanwhile.
 * One thread at a time. */
warren_message *warren_answers_next(warren_answers *answers, warren_error *error);

/* Cancels the call unless it has ended, and drops what is unread. */
void warren_answers_close(warren_answers *answers);

/* `answer` is borrowed for the length of the callback. */
typedef void warren_answer_callback(warren_message *answer, void *state);

/* Takes `answers`, and runs `callback` for each on the client's process, in the conversation that
 * is current now. Returns a new future of the call's outcome, which is done after the last of them.
 * Cancelling it cancels the call, and no further callback starts. */
warren_future *warren_answers_each(warren_answers *answers, warren_answer_callback *callback,
                                   void *state, warren_error *error);

/* For an answer to warren_call_all: the id of the worker's process, or NULL. Borrowed. */
const char *warren_answer_worker(const warren_message *answer);

/* For an answer to warren_call_all: false if that worker answered with a failure, which `error`
 * then holds. */
bool warren_answer_succeeded(warren_message *answer, warren_error *error);

WARREN_END_API

#endif
