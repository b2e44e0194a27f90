/* The AMQP side of the channel operations in transport.h. Runs on the loop's thread. */
#ifndef TRANSPORT_AMQP_REQUESTS_H
#define TRANSPORT_AMQP_REQUESTS_H

#include "transport/transport.h"

void request_open_channel(struct transport *transport, channel_number number);
void request_close_channel(struct transport *transport, channel_number number);
void request_command(struct transport *transport, channel_number number,
                     const struct command *command);
bool request_publish(struct transport *transport, channel_number number, struct route route,
                     warren_message *message, bool mandatory, warren_error *error);
void request_settle(struct transport *transport, channel_number number, uint64_t tag,
                    enum settlement settlement);

struct wire_channel;

/* Closes a channel that has a `refusal`, once the commands before it have their answers. */
void request_close_if_refused(struct wire_channel *channel);

#endif
