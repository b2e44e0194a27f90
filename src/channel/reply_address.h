/* Whether a request's reply_to is safe to publish to. Any thread. */
#ifndef CHANNEL_REPLY_ADDRESS_H
#define CHANNEL_REPLY_ADDRESS_H

#include <stdbool.h>

/* RabbitMQ 3.10 closes the connection over a reply to a direct address whose node is not running.
 * So such a reply is tried once: neither it nor its request may come back for ever.
 * `address` may be NULL. */
bool reply_address_is_direct(const char *address);

/* False for a direct reply-to address that is not in the form that RabbitMQ makes. The broker fails
 * to decode one and closes the connection, so the request would go on to stop every worker. */
bool reply_address_is_sound(const char *address);

#endif
