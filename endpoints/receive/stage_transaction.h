/* The stage that runs a `transactional` handler in a transaction of its process's database. */
#ifndef ENDPOINTS_RECEIVE_STAGE_TRANSACTION_H
#define ENDPOINTS_RECEIVE_STAGE_TRANSACTION_H

#include "endpoints/receive/listener.h"

/* Once the listener has its queue, retry policy and workers. For requests, it applies only to the
 * operations that ask for it. */
bool stage_transaction_add(warren_listener *listener, warren_error *error);

/* Fails unless each process that will run the listener's handler has a database. */
bool stage_transaction_check(const warren_listener *listener, warren_error *error);

#endif
