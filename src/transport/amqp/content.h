/* The content header frame: a message's size, properties and headers. No state. */
#ifndef TRANSPORT_AMQP_CONTENT_H
#define TRANSPORT_AMQP_CONTENT_H

#include "core/message.h"
#include "transport/amqp/codec.h"

/* New and unsealed, with a body for the caller to fill in. Headers that cannot be read give the
 * message a fault; NULL means a malformed frame or no memory. Overwrites `payload`. */
warren_message *content_read(struct cursor payload, amqp_pool_t *pool, warren_error *error);

/* The payload for `message` is no larger than this. */
size_t content_size_bound(const warren_message *message);

/* Returns the payload's size, or a negative amqp_status_enum. */
int content_encode(const warren_message *message, amqp_pool_t *pool, uint8_t *room,
                   size_t capacity);

#endif
