/* Translates a call's request and its replies with the client's dialect. */
#include "endpoints/rpc/client/call_translation.h"

#include "core/compression.h"
#include "core/error.h"
#include "endpoints/dialects/failure.h"
#include "endpoints/rpc/client/call.h"
#include "endpoints/security/interceptors.h"

bool call_translate_request(const struct call *call, warren_error *error) {
    const warren_rpc_client *client = call->client;
    warren_message *request = call->send.message;
    warren_translation translation;
    translation_init(&translation, &client->dialect, client->service, request,
                     message_route(request, call->send.route));
    translation.deadline_ms = call->is_one_way ? 0 : reply_by_for(call->deadline);
    return translation_encode(&translation, &client->dialect,
                              client->dialect.functions.encode_request, error);
}

/* A dialect reads the body before the reply's admission, which inflates it otherwise. Only the
 * dialect can tell whether it was signed as a result or as a failure. */
static bool inflate_for_dialect(const warren_rpc_client *client, warren_message **reply,
                                warren_error *error) {
    if (!client->dialect.functions.decode_reply || !client->sender.node->settings.inflates ||
        !message_needs_inflating(*reply))
        return true;
    const warren_process *process = client->sender.process;
    const warren_envelope result = {.kind = WARREN_REPLY, .destination = client->service};
    const warren_envelope failure = {.kind = WARREN_FAILURE_REPLY, .destination = client->service};
    warren_error mismatch;
    return (intercept_verify(process, result, false, reply, &mismatch) ||
            intercept_verify(process, failure, false, reply, error)) &&
           message_inflate(reply, process->node->settings.max_body_size, error);
}

/* Returns a new, sealed message, or NULL. */
static warren_message *decode(const struct call *call, warren_message *reply,
                              warren_translation *translation, warren_error *error) {
    const warren_rpc_client *client = call->client;
    const struct dialect *dialect = &client->dialect;
    if (!message_check(reply, client->sender.node->settings.max_body_size, error))
        return NULL;
    warren_message *readable = warren_message_ref(reply);
    warren_message *decoded =
        inflate_for_dialect(client, &readable, error) ? message_clone(readable) : NULL;
    warren_message_release(readable);
    if (!decoded)
        return NULL;
    translation_init(translation, dialect, client->service, decoded, (struct route){"", ""});
    translation->request = call->send.message;
    translation->is_failure = is_failure(reply);
    const bool is_decoded =
        translation_run(translation, dialect, dialect->functions.decode_reply, error);
    json_decref(translation->positional);
    if (!is_decoded) {
        warren_message_release(decoded);
        return NULL;
    }
    failure_mark(decoded, translation->is_failure);
    if (translation->is_empty && !translation->is_failure)
        warren_message_set_body(decoded, NULL, 0, NULL);
    message_seal(decoded);
    return decoded;
}

static void keep(struct translated_reply *translated, warren_message *wire, warren_message *held) {
    translated_reply_destroy(translated);
    *translated = (struct translated_reply){warren_message_ref(wire), warren_message_ref(held)};
}

/* Other frameworks do not number their replies, so only the broker's flag tells this from a second
 * result that is equal to the first. */
static bool is_held_already(const struct translated_reply *translated,
                            const struct arrival *arrival) {
    return arrival->redelivered && translated->held &&
           message_same_body(arrival->message, translated->wire);
}

bool call_translate_reply(struct call *call, const struct arrival *arrival,
                          warren_message **outcome, warren_error *error) {
    struct translated_reply *translated = &call->translated;
    *outcome = NULL;
    if (is_held_already(translated, arrival))
        return true;
    warren_message *reply = arrival->message;
    warren_translation translation;
    warren_message *decoded = decode(call, reply, &translation, error);
    if (!decoded) /* The request is not at fault, whatever code the dialect gave. */
        return error->kind != WARREN_NO_RESOURCE &&
               warren_error_set(error, CODE_INTERNAL, "bad_reply", "the reply was refused: %s",
                                error->message);
    const bool has_result = !translation.is_empty && !translation.is_failure;
    const bool is_streamed = has_result && translated->held;
    const bool is_last = translation.is_failure || !translation.has_more;
    if (translation.is_failure || (!translated->held && (has_result || is_last)))
        keep(translated, reply, decoded);
    warren_message_release(decoded);
    if (is_streamed)
        return warren_error_set(error, CODE_INTERNAL, "bad_reply",
                                "the dialect %s cannot carry a streamed reply, and \"%s\" sent a "
                                "second result",
                                call->client->dialect.name, call->client->service);
    if (is_last) {
        *outcome = translated->held;
        translated->held = NULL;
    }
    return true;
}

void translated_reply_destroy(struct translated_reply *translated) {
    warren_message_release(translated->wire);
    warren_message_release(translated->held);
}
