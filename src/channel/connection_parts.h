/* What the files of a connection share. On the I/O thread. */
#ifndef CHANNEL_CONNECTION_PARTS_H
#define CHANNEL_CONNECTION_PARTS_H

#include "channel/connection.h"

void connection_notify(struct connection *connection, enum connection_event event);

/* ---- connection_restoring.c ---- */

/* Ends restoring if no part is still at it. */
void connection_review_restoring(struct connection *connection);
void connection_note_restoring_stalled(struct connection *connection);

/* The broker has answered on the channel, or it has ended. `channel` may be NULL. */
void connection_note_channel_progress(struct channel *channel);

/* ---- connection_channels.c ---- */

void connection_open_waiting_channels(struct connection *connection);

/* The transport's events for a channel. `owner` is the connection. */
void connection_on_channel_opened(void *owner, channel_number number);
void connection_on_channel_closed(void *owner, channel_number number, const warren_error *error);
void connection_on_answer(void *owner, channel_number number, const struct answer *answer);
void connection_on_delivery(void *owner, channel_number number, const struct arrival *arrival);
void connection_on_cancelled(void *owner, channel_number number);
void connection_on_confirm(void *owner, channel_number number, uint64_t sequence, bool through,
                           bool accepted);
void connection_on_return(void *owner, channel_number number, struct route route,
                          warren_message *message);

#endif
