/* A call to every worker of a service. The I/O thread owns it once it is sent. */
#include "channel/command_batch.h"
#include "core/container.h"
#include "core/error.h"
#include "core/headers.h"
#include "endpoints/dialects/failure.h"
#include "endpoints/rpc/client/answers.h"
#include "endpoints/rpc/client/seen_replies.h"

#include <inttypes.h>

struct broadcast {
    warren_answers answers;
    unsigned wanted; /* 0 for as many as come. */
    unsigned count;
    struct seen_replies workers;
    struct command_batch batch;
};

static struct broadcast *broadcast_of(struct call *call) {
    return CONTAINER_OF(call, struct broadcast, answers.call);
}

/* ---- On the I/O thread ---- */

static void on_declared(struct command_batch *batch, const warren_error *error) {
    struct call *call = &CONTAINER_OF(batch, struct broadcast, batch)->answers.call;
    /* Only the declaration is uncertain. The request has not been sent. */
    const bool may_try_again = error && error->kind == WARREN_UNCERTAIN;
    if (call->is_in_flight && may_try_again && clock_now() < call->deadline) {
        command_batch_run(batch, &call->client->sender.node->pool, call->deadline);
        return;
    }
    if (call->is_in_flight && may_try_again)
        call_time_out(call);
    else if (call->is_in_flight && error)
        call_end(call, NULL, error);
    else if (call->is_in_flight)
        call_send(call);
    warren_future_release(call_future(call));
}

/* Declares the exchange first. Publishing to a missing one would close the channel, and fail the
 * client's other calls too. */
static void start(struct call *call) {
    struct broadcast *broadcast = broadcast_of(call);
    broadcast->batch = (struct command_batch){
        .commands = &broadcast->answers.control, .count = 1, .done = on_declared};
    warren_future_ref(call_future(call));
    command_batch_run(&broadcast->batch, &call->client->sender.node->pool, call->deadline);
}

static void on_reply(struct call *call, warren_message *reply) {
    struct broadcast *broadcast = broadcast_of(call);
    if (!seen_replies_add(&broadcast->workers, reply, HEADER_SOURCE) ||
        !answers_add(&broadcast->answers, reply))
        return;
    if (++broadcast->count == (broadcast->wanted ? broadcast->wanted : MOST_UNREAD_ANSWERS))
        call_end(call, NULL, NULL);
}

static void on_deadline(struct call *call) {
    const struct broadcast *broadcast = broadcast_of(call);
    if (broadcast->count == 0) {
        call_time_out(call);
        return;
    }
    warren_error too_few;
    error_set(&too_few, WARREN_TIMEOUT, "%s.%s: %u of %u workers answered within %" PRId64 " ms",
              call->client->service, call->operation, broadcast->count, broadcast->wanted,
              (call->deadline - call->started) / NS_PER_MS);
    call_end(call, NULL, broadcast->wanted ? &too_few : NULL);
}

/* ---- On other threads ---- */

/* A reply that is refused becomes that worker's failure. The call goes on. */
static warren_message *read_reply(warren_answers *answers, warren_message *reply,
                                  warren_error *error) {
    warren_error refusal;
    if (call_admit_reply(&answers->call, &reply, &refusal))
        return reply;
    warren_message *failure = failure_from_error(&refusal);
    message_copy_header(failure, reply, HEADER_WORKER);
    message_seal(failure);
    warren_message_release(reply);
    if (message_check(failure, SIZE_MAX, error))
        return failure;
    warren_message_release(failure);
    return NULL;
}

static void destroy(struct call *call) {
    seen_replies_free(&broadcast_of(call)->workers);
    answers_destroy(call);
}

warren_answers *warren_call_all(warren_rpc_client *client, const char *operation,
                                warren_message *arguments, const warren_call_all_options *options,
                                warren_error *error) {
    static const struct call_type type = {
        .size = sizeof(struct broadcast),
        .reads_replies = true,
        .is_to_all = true,
        .start = start,
        .replied = on_reply,
        .timer_expired = on_deadline,
        .destroy = destroy,
    };
    static const warren_call_all_options defaults;
    options = options ? options : &defaults;
    if (!handle_given(client, "client", error) || !options_known(options, error) ||
        !option_at_most("count", options->count, MOST_UNREAD_ANSWERS, error)) {
        warren_message_release(arguments);
        return NULL;
    }
    const warren_call_options plain = {options->timeout_ms, options->conversation};
    const struct call_spec spec = {operation, arguments, &plain};
    warren_answers *answers = answers_new(client, &type, read_reply, &spec, error);
    if (!answers)
        return NULL;
    broadcast_of(&answers->call)->wanted = options->count;
    answers->call.send.route = (struct route){answers->control.exchange, client->queue};
    return answers_submit(answers, &spec, error);
}

const char *warren_answer_worker(const warren_message *answer) {
    return warren_message_header(answer, HEADER_WORKER);
}

bool warren_answer_succeeded(warren_message *answer, warren_error *error) {
    if (!handle_given(answer, "answer", error))
        return false;
    if (error && is_failure(answer))
        failure_to_error(answer, error);
    return !is_failure(answer);
}
