/* What a subscriber's user may ask of a delivery, and its settlement. Any thread that holds it. */
#include "endpoints/subscriber.h"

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

void warren_delivery_defer(warren_delivery *delivery) {
    if (delivery)
        delivery_defer(inner_delivery(delivery));
}

static bool settle(struct delivery *delivery, enum settlement settlement) {
    return delivery && delivery_begin_settling(delivery) &&
           delivery_settle(delivery, settlement, NULL);
}

bool warren_ack(warren_delivery *delivery) {
    return settle(inner_delivery(delivery), SETTLE_ACK);
}

bool warren_requeue(warren_delivery *delivery) {
    return settle(inner_delivery(delivery), SETTLE_REQUEUE);
}

bool warren_reject(warren_delivery *delivery, const char *reason) {
    struct delivery *inner = inner_delivery(delivery);
    if (!inner || !delivery_begin_settling(inner))
        return false;
    log_write(&inner->listener->node->log, WARREN_LOG_WARNING, &inner->conversation,
              "rejected a message for \"%s\": %s", warren_delivery_topic(delivery),
              reason ? reason : "no reason was given");
    return delivery_settle(inner, SETTLE_REJECT, NULL);
}
