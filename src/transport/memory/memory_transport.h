/* The transport for mem:// URLs, which routes inside the program. The loop's thread owns it. */
#ifndef TRANSPORT_MEMORY_MEMORY_TRANSPORT_H
#define TRANSPORT_MEMORY_MEMORY_TRANSPORT_H

#include "transport/transport.h"

struct transport *memory_transport_open(const struct transport_setup *setup, warren_error *error);

#endif
