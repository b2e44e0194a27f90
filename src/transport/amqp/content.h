/* Encodes and decodes content headers: a message's size, properties and headers. No state. */
#ifndef TRANSPORT_AMQP_CONTENT_H
#define TRANSPORT_AMQP_CONTENT_H

#include "core/message.h"
#include "transport/amqp/codec.h"

/*
 * Returns a new, unsealed message whose body the caller must fill in. If the headers table cannot
 * be decoded, the message is returned with a fault set. Returns NULL if the frame is malformed or
 * memory runs out. Overwrites `payload`.
 */
warren_message *content_read(struct cursor payload, amqp_pool_t *pool, warren_error *error);

/* The body's size as a content header announces it. */
uint64_t content_body_size(struct cursor payload);

/* Like content_read, for a caller that supplies a new message with the body. Takes `message`. */
warren_message *content_read_into(warren_message *message, struct cursor payload, amqp_pool_t *pool,
                                  warren_error *error);

/* An upper bound on what content_encode writes for `message`. */
size_t content_size_bound(const warren_message *message);

/* Returns the payload's size, or a negative amqp_status_enum. */
int content_encode(const warren_message *message, amqp_pool_t *pool, uint8_t *buffer,
                   size_t capacity);

#endif
