/* Answering a request, on whichever thread does it first. */
#include "endpoints/rpc/server/reply.h"

#include "channel/reply_address.h"
#include "core/error.h"
#include "core/headers.h"
#include "dispatch/control.h"
#include "endpoints/dialects/failure.h"
#include "endpoints/receive/settlement.h"
#include "endpoints/rpc/server/reply_stream.h"
#include "endpoints/rpc/server/request_task.h"
#include "endpoints/security/interceptors.h"
#include "endpoints/send/outgoing.h"
#include "exchange/names.h"

#include <stdio.h>

static void correlate(warren_message *answer, const struct delivery *delivery) {
    dialect_encode_reply(answer, delivery->arrived);
    if (request_streams(delivery))
        reply_stream_number(delivery, answer);
    else if (request_is_broadcast(delivery))
        server_control_name_worker(delivery, answer);
}

const char *request_reply_to(const struct delivery *delivery) {
    const char *reply_to = dialect_reply_to(delivery->arrived);
    if (!reply_to || !*reply_to || !reply_address_is_sound(reply_to))
        return NULL;
    /* The broker, which makes direct addresses, does not look into packs. */
    return delivery->receipt.is_packed && reply_address_is_direct(reply_to) ? NULL : reply_to;
}

bool reply_prepare(const struct delivery *delivery, warren_message *answer, warren_error *error) {
    warren_envelope envelope =
        request_envelope(delivery, is_failure(answer) ? WARREN_FAILURE_REPLY : WARREN_REPLY);
    envelope.message = answer;
    correlate(answer, delivery);
    struct outgoing outgoing = {.process = delivery->listener->owner, .envelope = envelope};
    return outgoing_prepare(&outgoing, error);
}

/* In a stream it takes the number of `replaced`, if that is not NULL. */
static warren_message *signed_failure(const struct delivery *delivery, const warren_error *reason,
                                      const warren_message *replaced) {
    warren_message *failure = failure_from_error(reason);
    warren_envelope envelope = request_envelope(delivery, WARREN_FAILURE_REPLY);
    envelope.message = failure;
    correlate(failure, delivery);
    if (replaced)
        message_copy_header(failure, replaced, HEADER_SEQUENCE);
    intercept_sign_only(delivery->listener->owner, &envelope, NULL);
    message_seal(failure);
    if (message_is_sound(failure))
        return failure;
    warren_message_release(failure);
    return NULL;
}

warren_message *reply_without_interceptors(const struct delivery *delivery,
                                           const warren_error *reason) {
    return signed_failure(delivery, reason, NULL);
}

static warren_message *prepare_failure(const struct delivery *delivery,
                                       const warren_error *reason) {
    warren_message *failure = failure_from_error(reason);
    if (reply_prepare(delivery, failure, NULL))
        return failure;
    /* The interceptors refuse it, but silence would leave the caller waiting. */
    warren_message_release(failure);
    return reply_without_interceptors(delivery, reason);
}

/* What the caller gets in place of an answer that cannot be sent. NULL only without memory. */
static warren_message *substitute(const struct delivery *delivery, warren_error *reason) {
    if (reason->kind != WARREN_FAILED) {
        warren_error_set(reason, CODE_INTERNAL, NULL, "the reply cannot be sent: %s",
                         reason->message);
        log_write(&delivery->listener->node->log, WARREN_LOG_ERROR, &delivery->conversation, "%s",
                  reason->message);
    }
    return prepare_failure(delivery, reason);
}

/* A failure that nobody hears of is kept in the dead letters. */
static bool answer_nobody(struct delivery *delivery, warren_message *answer) {
    const char *reply_to = dialect_reply_to(delivery->arrived);
    if (reply_to && *reply_to)
        log_write(&delivery->listener->node->log, WARREN_LOG_WARNING, &delivery->conversation,
                  "a request cannot be answered: RabbitMQ did not make the address \"%s\"",
                  reply_to);
    warren_error failure = {0};
    if (is_failure(answer))
        failure_to_error(answer, &failure);
    warren_message_release(answer);
    return failure.kind == WARREN_OK
               ? settlement_finish(delivery, VERDICT_ACK, NULL, NULL)
               : settlement_finish(delivery, VERDICT_REJECT, NULL, failure.message);
}

/* Takes `answer`, which is ours alone to address. */
static bool settle_with(struct delivery *delivery, warren_message *answer) {
    pipeline_answered(delivery, answer);
    if (!request_reply_to(delivery))
        return answer_nobody(delivery, answer);
    warren_error error;
    if (reply_prepare(delivery, answer, &error))
        return settlement_finish(delivery, VERDICT_ACK, answer, NULL);
    warren_message_release(answer);
    /* What a closed process cannot answer is left to another worker. */
    warren_message *failure = error.kind == WARREN_CLOSED ? NULL : substitute(delivery, &error);
    settlement_finish(delivery, failure ? VERDICT_ACK : VERDICT_REQUEUE, failure, NULL);
    return false;
}

static bool end_stream(struct delivery *delivery, warren_message *answer) {
    warren_error reason;
    const enum stream_fate fate = reply_stream_end(delivery, &reason);
    if (fate == STREAM_WHOLE)
        return settle_with(delivery, answer);
    warren_message_release(answer);
    if (fate == STREAM_BROKEN)
        settle_with(delivery, failure_from_error(&reason));
    else
        settlement_finish(delivery, VERDICT_REQUEUE, NULL, NULL);
    return false;
}

static bool begin_settling(struct delivery *delivery) {
    if (!settlement_begin(delivery))
        return false;
    request_end_cancellation(delivery);
    return true;
}

static bool send_answer(warren_request *request, warren_message *answer) {
    struct delivery *delivery = delivery_of(request);
    if (!delivery || !begin_settling(delivery)) {
        warren_message_release(answer);
        return delivery && settlement_warn_twice(delivery);
    }
    return request_streams(delivery) ? end_stream(delivery, answer) : settle_with(delivery, answer);
}

void request_requeue(struct delivery *delivery) {
    if (!begin_settling(delivery))
        return;
    if (request_streams(delivery))
        reply_stream_end(delivery, NULL);
    settlement_finish(delivery, VERDICT_REQUEUE, NULL, NULL);
}

/* ---- For the stages that every listener shares ---- */

static void answer_for_stage(struct delivery *delivery, warren_message *answer) {
    send_answer(request_of(delivery), answer);
}

/* Interceptors are the user's code, which the I/O thread does not run. */
static warren_message *failure_for_stage(const struct delivery *delivery,
                                         const warren_error *error) {
    if (!request_reply_to(delivery))
        return NULL;
    return control_current() ? prepare_failure(delivery, error)
                             : reply_without_interceptors(delivery, error);
}

static warren_message *replace_refused(struct delivery *delivery, const warren_message *refused,
                                       const warren_error *error) {
    if (!request_streams(delivery))
        return signed_failure(delivery, error, NULL);
    reply_stream_note_refusal(delivery);
    return signed_failure(delivery, error, refused);
}

/* Warren never uses a correlation id twice; other clients do. A stream's stored answer would be its
 * end without its parts. */
static const char *id_of(const struct delivery *delivery) {
    if (request_streams(delivery))
        return NULL;
    const char *id = warren_message_id(delivery->arrived);
    const char *address = dialect_reply_to(delivery->arrived);
    if (id || !address)
        return id;
    char prefix[NAME_SIZE];
    text_format(prefix, sizeof prefix, NAME_OF_REPLY_QUEUES ".",
                delivery->listener->node->settings.space);
    return text_starts_with(address, prefix) ? dialect_correlation_text(delivery->arrived) : NULL;
}

const struct request_hooks request_hooks = {answer_for_stage, failure_for_stage, replace_refused,
                                            id_of};

/* ---- For handlers ---- */

bool warren_reply(warren_request *request, warren_message *result) {
    return send_answer(request, message_for_sending(result));
}

bool warren_reply_json(warren_request *request, json_t *result) {
    return send_answer(request, warren_message_from_json(result));
}

bool warren_reply_error(warren_request *request, const warren_error *error) {
    if (!error || error->kind == WARREN_OK)
        return warren_reply_failure(request, CODE_INTERNAL, NULL, NULL,
                                    "the handler gave no reason");
    if (error->kind == WARREN_CANCELLED && request_task_give_up(delivery_of(request)))
        return false;
    return send_answer(request, failure_from_error(error));
}

bool warren_reply_failure(warren_request *request, int code, const char *name, json_t *details,
                          const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    warren_message *failure = failure_new(code, name, text ? text : format, details);
    free(text);
    return send_answer(request, failure);
}
