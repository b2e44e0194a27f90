/* Picks the transport that an address names. Runs on the loop's thread. */
#include "transport/transport.h"

#include "transport/amqp/amqp_transport.h"
#include "transport/memory/broker.h"
#include "transport/memory/memory_transport.h"

struct transport *transport_open(const struct transport_setup *setup, warren_error *error) {
    if (setup->address->scheme == SCHEME_MEMORY)
        return memory_transport_open(setup, error);
    return amqp_transport_open(setup, error);
}

struct mem_broker *transport_anchor(const struct address *address) {
    return address->scheme == SCHEME_MEMORY ? mem_broker_acquire(address->host) : NULL;
}

void transport_drop_anchor(struct mem_broker *anchor) {
    if (anchor)
        mem_broker_release(anchor);
}
