/* Whether a request's reply_to is safe to publish to. Any thread. */
#ifndef CHANNEL_REPLY_ADDRESS_H
#define CHANNEL_REPLY_ADDRESS_H

#include <stdbool.h>

/* Whether `address`, which may be NULL, is for direct reply-to. RabbitMQ 3.10 closes the connection
 * on a reply to such an address if its cluster node is down. So that reply is sent only once, and
 * its request must not be redelivered for ever. */
bool reply_address_is_direct(const char *address);

/* Returns false for a direct reply-to address that RabbitMQ cannot have made. The broker would fail
 * to decode it and close the connection, so that one request would disconnect every worker in turn.
 */
bool reply_address_is_sound(const char *address);

#endif
