/* Applies the settings in a broker URL's query string. Runs on the caller's thread. */
#ifndef TRANSPORT_ADDRESS_QUERY_H
#define TRANSPORT_ADDRESS_QUERY_H

#include "transport/address.h"

/*
 * `address` must already have its scheme and host. It gets its credentials from the URL's `user`
 * and `password` and from the files that the query names. `query` may be NULL.
 */
bool address_apply_query(struct address *address, const char *query, const char *user,
                         const char *password, warren_error *error);

#endif
