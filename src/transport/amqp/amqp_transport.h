/* The transport for amqp:// and amqps:// URLs. The loop's thread owns it. */
#ifndef TRANSPORT_AMQP_AMQP_TRANSPORT_H
#define TRANSPORT_AMQP_AMQP_TRANSPORT_H

#include "transport/transport.h"

struct transport *amqp_transport_open(const struct transport_setup *setup, warren_error *error);

#endif
