/* Numbers a connection's channels, and passes them the transport's events. The I/O thread owns
 * them. */
#include "channel/connection_parts.h"
#include "channel/pool.h"
#include "core/error.h"

bool connection_add_channel(struct connection *connection, struct channel *channel,
                            warren_error *error) {
    const channel_number offered = connection->transport->channel_max;
    const channel_number last = offered < CONNECTION_CHANNEL_MAX ? offered : CONNECTION_CHANNEL_MAX;
    channel_number number = 1;
    while (number <= last && connection->channels[number])
        number++;
    if (number > last)
        return error_set(error, WARREN_FULL, "all %u channels of the connection are in use", last);
    channel->number = number;
    connection->channels[number] = channel;
    connection->receiving_count += channel->kind == CHANNEL_RECEIVING;
    connection->channel_count++;
    connection->channels_opened++;
    channel_limit_note_opening(connection->channel_limit, channel);
    return true;
}

void connection_remove_channel(struct connection *connection, struct channel *channel) {
    channel->unanswered = 0;
    connection_note_channel_progress(channel);
    connection->channels[channel->number] = NULL;
    channel->number = 0;
    connection->receiving_count -= channel->kind == CHANNEL_RECEIVING;
    connection->channel_count--;
    channel_limit_note_ended(connection->channel_limit, channel);
    if (connection->leaving)
        loop_defer(connection->loop, &connection->cleanup);
}

void connection_open_waiting_channels(struct connection *connection) {
    size_t count = 0;
    struct channel *channel = NULL;
    TAILQ_FOREACH(channel, &connection->recovering, link)
        count++;
    /* An event may close any channel of the list, so each turn takes the first. */
    for (; count && (channel = TAILQ_FIRST(&connection->recovering)); count--) {
        TAILQ_REMOVE(&connection->recovering, channel, link);
        TAILQ_INSERT_TAIL(&connection->recovering, channel, link);
        warren_error error;
        if (!channel_open(channel, &error)) {
            channel_close(channel);
            channel->refused_command = false;
            channel->events->ended(channel, &error);
        } else if (channel->claim && channel->claim->state == CLAIM_REFUSED) {
            connection_stop_awaiting_channel(channel);
        }
    }
}

void connection_use_room(struct connection *connection) {
    if (!connection_is_up(connection))
        return;
    connection_open_waiting_channels(connection);
    connection_notify(connection, CONNECTION_ROOM);
}

/* ---- The transport's events ---- */

static struct channel *find(void *owner, channel_number number) {
    const struct connection *connection = owner;
    return number <= CONNECTION_CHANNEL_MAX ? connection->channels[number] : NULL;
}

static struct channel *find_open(void *owner, channel_number number, enum channel_kind kind) {
    struct channel *channel = find(owner, number);
    return channel && channel->is_open && channel->kind == kind ? channel : NULL;
}

void connection_on_channel_opened(void *owner, channel_number number) {
    struct channel *channel = find(owner, number);
    if (channel)
        channel_on_opened(channel);
    connection_note_channel_progress(find(owner, number));
}

void connection_on_channel_closed(void *owner, channel_number number, const warren_error *error) {
    const struct connection *connection = owner;
    if (error && error->kind == WARREN_FULL)
        connection_notify(connection->pool->primary, CONNECTION_AT_QUEUE_LIMIT);
    struct channel *channel = find(owner, number);
    if (channel)
        channel_on_ended(channel, CHANNEL_END, error);
}

void connection_on_answer(void *owner, channel_number number, const struct answer *answer) {
    struct channel *channel = find(owner, number);
    if (!channel || !channel->is_open)
        return;
    channel_on_answer(channel, answer);
    connection_note_channel_progress(find(owner, number));
}

void connection_on_delivery(void *owner, channel_number number, const struct arrival *arrival) {
    struct channel *channel = find(owner, number);
    if (channel)
        channel_on_delivery(channel, arrival);
}

void connection_on_cancelled(void *owner, channel_number number) {
    struct channel *channel = find_open(owner, number, CHANNEL_RECEIVING);
    if (channel)
        channel->events->cancelled(channel);
}

void connection_on_confirm(void *owner, channel_number number, uint64_t sequence, bool through,
                           bool accepted) {
    struct channel *channel = find_open(owner, number, CHANNEL_SENDING);
    if (channel)
        channel->events->confirmed(channel, sequence, through, accepted);
}

void connection_on_return(void *owner, channel_number number, struct route route,
                          warren_message *message) {
    struct channel *channel = find_open(owner, number, CHANNEL_SENDING);
    if (channel)
        channel->events->returned(channel, route, message);
}
