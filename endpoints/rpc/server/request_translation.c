/* Translates a server's requests and replies with its dialect. A request is decoded on the
 * handler's thread, and a reply is encoded on the thread that answers. */
#include "endpoints/rpc/server/request_translation.h"

#include "channel/reply_address.h"
#include "core/compression.h"
#include "core/error.h"
#include "endpoints/dialects/failure.h"
#include "endpoints/rpc/server/positional.h"
#include "endpoints/rpc/server/reply.h"
#include "endpoints/security/interceptors.h"

static void note_times(struct delivery *delivery, const warren_translation *translation) {
    if (translation->deadline_ms)
        delivery->conversation.deadline = clock_earlier(
            delivery->conversation.deadline, clock_from_epoch_ms(translation->deadline_ms));
    request_state(delivery)->not_before_ms = translation->not_before_ms;
}

/* For a request that only the dialect knows to be compressed. The signature covers the content
 * encoding, so it is checked before that is set. */
static bool inflate_unlabelled(struct delivery *delivery, const warren_dialect *dialect,
                               warren_message **request, warren_error *error) {
    const warren_listener *listener = delivery->listener;
    if (!listener->inflates || !dialect->is_compressed || (*request)->plain ||
        !dialect->is_compressed(*request, dialect->state))
        return true;
    if (!intercept_verify(listener->owner, listener->envelope_of(delivery), false, request, error))
        return false;
    warren_message *labelled = message_clone(*request);
    message_set_text(labelled, PROPERTY_CONTENT_ENCODING, "gzip");
    message_seal(labelled);
    warren_message_release(*request);
    *request = labelled;
    delivery->was_inflated = true;
    return message_inflate(request, listener->node->settings.max_body_size, error);
}

static bool decode(struct delivery *delivery, warren_error *error) {
    const struct request_listener *requests = requests_of(delivery->listener);
    const struct dialect *dialect = &requests->dialect;
    struct request_state *state = request_state(delivery);
    state->undecoded = warren_message_ref(delivery->arrived);
    if (!message_check(delivery->arrived, delivery->listener->node->settings.max_body_size,
                       error) ||
        !delivery_inflate_early(delivery, &state->undecoded, error) ||
        !inflate_unlabelled(delivery, &dialect->functions, &state->undecoded, error))
        return false;
    warren_message *decoded = message_clone(state->undecoded);
    warren_translation translation;
    translation_init(&translation, dialect, requests->name, decoded, delivery->route);
    const bool is_decoded =
        translation_run(&translation, dialect, dialect->functions.decode_request, error) &&
        positional_add(decoded, translation.positional, &state->has_both_kinds, error);
    json_decref(translation.positional);
    message_seal(decoded);
    if (!is_decoded) {
        warren_message_release(decoded);
        return false;
    }
    note_times(delivery, &translation);
    state->decoded = decoded;
    warren_message_release(delivery->conversation.message);
    delivery->conversation.message = warren_message_ref(decoded);
    return true;
}

/* A caller of another framework often does not wait for its reply, so a refused request is kept. */
static bool offer(struct stage *stage, struct delivery *delivery) {
    warren_error error;
    if (!request_has_dialect(delivery) || decode(delivery, &error))
        return true;
    request_fail_and_keep(delivery, &error);
    return false;
}

static void free_state(struct stage *stage, struct delivery *delivery) {
    warren_message_release(request_state(delivery)->undecoded);
    warren_message_release(request_state(delivery)->decoded);
}

bool request_translation_add(warren_listener *listener, warren_error *error) {
    static const struct stage_type type = {
        .position = STAGE_DECODE, .offer = offer, .free_state = free_state};
    return pipeline_add(listener, &type, error) != NULL;
}

bool reply_translate(struct reply_position *position, warren_message *reply, warren_error *error) {
    const struct delivery *delivery = position->delivery;
    const struct request_listener *requests = requests_of(delivery->listener);
    const struct dialect *dialect = &requests->dialect;
    warren_translation translation;
    translation_init(&translation, dialect, requests->name, reply,
                     (struct route){requests->reply_exchange, request_reply_to(delivery)});
    warren_message *undecoded = request_state(delivery)->undecoded;
    translation.request = undecoded ? undecoded : delivery->arrived;
    translation.is_failure = is_failure(reply);
    translation.reply_index = position->index;
    if (!translation_encode(&translation, dialect, dialect->functions.encode_reply, error))
        return false;
    position->has_more = translation.has_more;
    /* The broker would close the connection. */
    return translation.exchange[0] || reply_address_is_sound(translation.key) ||
           error_set(error, WARREN_INVALID, "RabbitMQ did not make the address \"%s\"",
                     translation.key);
}
