/* Whether a request's reply_to is safe to publish to. Any thread. */
#ifndef ENDPOINTS_REPLY_ADDRESS_H
#define ENDPOINTS_REPLY_ADDRESS_H

#include <stdbool.h>

/* False for a direct reply-to address that is not in the form that RabbitMQ makes. The broker fails
 * to decode one and closes the connection, so the request would go on to stop every worker. */
bool reply_address_is_sound(const char *address);

#endif
