/* A typed value as the body of a Warren message, in either encoding. Safe on any thread. */
#ifndef PROTOBUF_BODY_H
#define PROTOBUF_BODY_H

#include "field.h"

/* Returns a new binary message that does not name its type, for a send that names it otherwise. */
warren_message *body_encode(message_type *type, const void *value);

/* Returns a new message with `value`, in the encoding and the content type of `request`. */
warren_message *body_encode_like(const warren_message *request, message_type *type,
                                 const void *value);

/* These return the decoded body, which is borrowed from the message. */

/* It checks the limits. A request with no content type is JSON. */
const void *body_of_request(message_type *type, warren_message *request, warren_error *error);

/* A reply with no content type is binary, as its request was. The error is a 500 "bad_reply". */
const void *body_of_reply(message_type *type, warren_message *reply, warren_error *error);

#endif
