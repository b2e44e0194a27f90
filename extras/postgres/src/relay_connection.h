/* A relay's own connection to PostgreSQL. */
#ifndef POSTGRES_RELAY_CONNECTION_H
#define POSTGRES_RELAY_CONNECTION_H

#include "driver.h"

/* As `open_for_relay` in struct sql_driver. */
struct sql_connection *postgres_open_for_relay(struct sql_connection *application,
                                               const atomic_bool *is_stopping, warren_error *error);

#endif
