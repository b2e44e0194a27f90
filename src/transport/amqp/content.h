/* Encodes and decodes content headers: a message's size, properties and headers. No state. */
#ifndef TRANSPORT_AMQP_CONTENT_H
#define TRANSPORT_AMQP_CONTENT_H

#include "core/message.h"
#include "transport/amqp/codec.h"

/*
 * Returns a new, unsealed message whose body the caller must fill in. If the headers table cannot
 * be decoded, the message is returned with a fault set. Returns NULL if the frame is malformed or
 * memory runs out.
 */
warren_message *content_read(struct cursor payload, warren_error *error);

/* The body's size as a content header announces it. */
uint64_t content_body_size(struct cursor payload);

/* Like content_read, for a caller that supplies a new message with the body. Takes `message`. */
warren_message *content_read_into(warren_message *message, struct cursor payload,
                                  warren_error *error);

size_t content_size(const warren_message *message);

/* Writes content_size bytes, and returns the position after them. */
uint8_t *content_write(uint8_t *at, const warren_message *message);

#endif
