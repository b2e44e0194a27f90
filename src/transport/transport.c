/* Picks the transport that an address names. Runs on the loop's thread. */
#include "transport/transport.h"

#include "transport/amqp/amqp_transport.h"
#include "transport/memory/memory_transport.h"

struct transport *transport_open(const struct transport_setup *setup, warren_error *error) {
    if (setup->address->scheme == SCHEME_MEMORY)
        return memory_transport_open(setup, error);
    return amqp_transport_open(setup, error);
}
