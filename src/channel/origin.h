/* The exchange and routing key that a message was first published with. A copy that goes straight
 * to a queue carries them in headers, so that handlers see the same topic on every attempt. */
#ifndef CHANNEL_ORIGIN_H
#define CHANNEL_ORIGIN_H

#include "core/headers.h"
#include "core/timestamps.h"
#include "transport/transport.h"

#include <string.h>

static inline void origin_write(warren_message *copy, struct route route) {
    warren_message_set_header(copy, HEADER_ORIGINAL_EXCHANGE, route.exchange);
    warren_message_set_header(copy, HEADER_ORIGINAL_KEY, route.key);
    /* The broker may stamp the copy again, and a signer may not have saved what it signed. */
    if (timestamps_may_be_brokers(copy) && field_find(copy->headers, HEADER_SIGNATURE))
        timestamps_save(copy);
}

/* The result is borrowed from the arrival. */
static inline struct route origin_from_headers(const struct arrival *arrival) {
    const char *key = warren_message_header(arrival->message, HEADER_ORIGINAL_KEY);
    const char *exchange =
        key ? warren_message_header(arrival->message, HEADER_ORIGINAL_EXCHANGE) : NULL;
    return exchange && strlen(exchange) <= WARREN_NAME_MAX && strlen(key) <= WARREN_NAME_MAX
               ? (struct route){exchange, key}
               : arrival->route;
}

/* The headers count only for a message that came through the default exchange. */
static inline struct route origin_read(const struct arrival *arrival) {
    return *arrival->route.exchange || !arrival->message->headers ? arrival->route
                                                                  : origin_from_headers(arrival);
}

/* A dead letter may also have come through the exchange that has its queue's name. */
static inline struct route origin_read_dead(const struct arrival *arrival) {
    return strcmp(arrival->route.exchange, arrival->route.key) == 0 ? origin_from_headers(arrival)
                                                                    : origin_read(arrival);
}

#endif
