/* The SASL mechanisms that a login can use: choosing one, and writing its response. No state. */
#ifndef TRANSPORT_AMQP_SASL_H
#define TRANSPORT_AMQP_SASL_H

#include "transport/address.h"
#include "transport/amqp/codec.h"
#include "transport/credentials.h"

/* The user and the password, with room for the names and sizes that AMQPLAIN adds. */
enum { SASL_RESPONSE_SIZE = 2 * NAME_SIZE + SECRET_SIZE };

/* Picks the first of the address's mechanisms that is in the broker's list. */
bool sasl_choose(const struct address *address, struct cursor offered, enum mechanism *chosen,
                 warren_error *error);

/* Returns the response's size. */
size_t sasl_respond(enum mechanism mechanism, const struct credentials *credentials,
                    uint8_t response[SASL_RESPONSE_SIZE]);

#endif
