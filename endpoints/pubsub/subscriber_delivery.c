/* What a subscriber's user may ask of a delivery, and its settlement. Any thread that holds it. */
#include "core/text.h"
#include "endpoints/pubsub/subscriber.h"

#include <inttypes.h>

const char *warren_delivery_topic(const warren_delivery *delivery) {
    return delivery ? inner_delivery(delivery)->route.key : NULL;
}

warren_message *warren_delivery_message(warren_delivery *delivery) {
    return delivery ? inner_delivery(delivery)->conversation.message : NULL;
}

warren_conversation *warren_delivery_conversation(warren_delivery *delivery) {
    return delivery ? &inner_delivery(delivery)->conversation : NULL;
}

json_t *warren_delivery_json(warren_delivery *delivery) {
    return warren_message_json(warren_delivery_message(delivery), NULL);
}

bool warren_delivery_is_redelivered(const warren_delivery *delivery) {
    return delivery && inner_delivery(delivery)->is_redelivered;
}

unsigned warren_delivery_attempt(const warren_delivery *delivery) {
    return delivery ? attempts_before(inner_delivery(delivery)->arrived) + 1 : 0;
}

void warren_delivery_defer(warren_delivery *delivery) {
    if (delivery)
        delivery_defer(inner_delivery(delivery));
}

static bool begin_settling(struct delivery *delivery) {
    return delivery && (delivery_begin_settling(delivery) || delivery_warn_settled(delivery));
}

static bool settle(struct delivery *delivery, enum settlement settlement) {
    return begin_settling(delivery) && delivery_settle(delivery, settlement, NULL);
}

WARREN_PRINTF(3, 0)
static bool fail(struct delivery *delivery, bool is_final, const char *format, va_list arguments) {
    char reason[REASON_SIZE];
    if (format)
        text_vformat(reason, sizeof reason, format, arguments);
    return begin_settling(delivery) &&
           setback_finish_settling(delivery, is_final, format ? reason : NULL);
}

bool warren_ack(warren_delivery *delivery) {
    return settle(inner_delivery(delivery), SETTLE_ACK);
}

bool warren_requeue(warren_delivery *delivery) {
    struct delivery *inner = inner_delivery(delivery);
    if (!inner || !subscriber_of(inner->listener)->is_retained)
        return settle(inner, SETTLE_REQUEUE);
    /* The receipt's offset is that of the whole pack, if it came in one. */
    warren_reject(delivery, "a retained stream cannot requeue; read it again from offset %" PRId64,
                  inner->receipt.offset);
    return false;
}

bool warren_retry(warren_delivery *delivery, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const bool is_settled = fail(inner_delivery(delivery), false, format, arguments);
    va_end(arguments);
    return is_settled;
}

bool warren_reject(warren_delivery *delivery, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const bool is_settled = fail(inner_delivery(delivery), true, format, arguments);
    va_end(arguments);
    return is_settled;
}
