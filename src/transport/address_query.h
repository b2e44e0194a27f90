/* Applies the settings in a broker URL's query string. Runs on the caller's thread. */
#ifndef TRANSPORT_ADDRESS_QUERY_H
#define TRANSPORT_ADDRESS_QUERY_H

#include "transport/address.h"

/* `address` must already have its scheme, login and host. `query` may be NULL. */
bool address_apply_query(struct address *address, const char *query, warren_error *error);

#endif
