/* An AMQP channel: its state, its number and its acknowledgements. The I/O thread owns it. */
#include "channel/channel.h"

#include "channel/connection.h"
#include "core/container.h"
#include "core/error.h"

enum { MOST_DELAYED_ACKS = 256, ACK_DELAY_MS = 50 };

/* Returns NULL if the channel cannot send, as when its connection is lost but it has not been told
 * yet. */
static struct transport *transport_of(const struct channel *channel) {
    return channel->is_open ? channel->connection->transport : NULL;
}

static void forget_acks(struct channel *channel) {
    deferred_cancel(&channel->send_acks);
    timer_clear(&channel->connection->loop->timers, &channel->ack_timer);
    channel->ack_through = 0;
    channel->ack_count = 0;
}

static void send_acks(struct channel *channel) {
    struct transport *transport = transport_of(channel);
    if (transport && channel->ack_through)
        transport->operations->settle(transport, channel->number, channel->ack_through,
                                      SETTLE_ACK_THROUGH);
    forget_acks(channel);
}

static void on_end_of_turn(struct deferred_call *deferred) {
    send_acks(CONTAINER_OF(deferred, struct channel, send_acks));
}

static void on_ack_timer(struct timer *timer) {
    send_acks(CONTAINER_OF(timer, struct channel, ack_timer));
}

static void batch_ack(struct channel *channel, uint64_t tag) {
    struct loop *loop = channel->connection->loop;
    channel->ack_through = tag;
    if (!channel->delays_acks || ++channel->ack_count >= MOST_DELAYED_ACKS)
        loop_defer(loop, &channel->send_acks);
    else if (!timer_is_set(&channel->ack_timer))
        timer_set(&loop->timers, &channel->ack_timer, clock_after_ms(ACK_DELAY_MS));
}

void channel_init(struct channel *channel, struct connection *connection, enum channel_kind kind,
                  const struct channel_events *events) {
    *channel = (struct channel){
        .connection = connection,
        .events = events,
        .kind = kind,
        .state = CHANNEL_NEW,
        .send_acks.run = on_end_of_turn,
        .ack_timer.expired = on_ack_timer,
    };
}

/* Every change of state goes through here, to keep the list of recovering channels correct. */
static bool apply(struct channel *channel, enum channel_action action, warren_error *error) {
    const bool was_recovering = channel->state == CHANNEL_RECOVERING;
    if (!channel_state_apply(&channel->state, action, error))
        return false;
    const bool is_recovering = channel->state == CHANNEL_RECOVERING;
    if (was_recovering && channel->state == CHANNEL_CLOSED)
        connection_stop_awaiting_channel(channel);
    if (was_recovering && !is_recovering)
        TAILQ_REMOVE(&channel->connection->recovering, channel, link);
    if (is_recovering && !was_recovering)
        TAILQ_INSERT_TAIL(&channel->connection->recovering, channel, link);
    return true;
}

bool channel_open(struct channel *channel, warren_error *error) {
    struct connection *connection = channel->connection;
    enum channel_state next_state = channel->state;
    if (!channel_state_apply(&next_state, CHANNEL_OPEN, error))
        return false;
    struct channel_limit *limit = connection->channel_limit;
    if (channel->claim)
        channel_claim_add(limit, channel->claim);
    const enum channel_room room =
        connection_is_up(connection) ? channel_limit_room(limit, channel->claim) : ROOM_SOON;
    if (room == ROOM_NONE && !channel->claim) {
        channel_limit_note_turned_away(limit);
        return channel_limit_explain(limit, error);
    }
    if (room != ROOM_NOW)
        return apply(channel, CHANNEL_LOSE, error);
    if (!connection_add_channel(connection, channel, error))
        return false;
    channel->published = 0;
    connection->transport->operations->open_channel(connection->transport, channel->number);
    return apply(channel, CHANNEL_OPEN, error);
}

bool channel_reopen(struct channel *channel, warren_error *error) {
    if (!channel_open(channel, error))
        return false;
    if (channel->connection->is_restoring)
        connection_await_channel(channel);
    return true;
}

static void send_close(struct channel *channel) {
    send_acks(channel);
    struct transport *transport = transport_of(channel);
    if (transport)
        transport->operations->close_channel(transport, channel->number);
    channel->is_open = false;
}

void channel_close(struct channel *channel) {
    apply(channel, CHANNEL_CLOSE, NULL);
    if (channel->unsettled == 0 || channel->connection->leaving)
        send_close(channel);
}

void channel_abort(struct channel *channel) {
    apply(channel, CHANNEL_CLOSE, NULL);
    send_close(channel);
}

static struct transport *begin_sending(struct channel *channel, warren_error *error) {
    if (!apply(channel, CHANNEL_SEND, error))
        return NULL;
    struct transport *transport = transport_of(channel);
    if (!transport)
        error_set(error, WARREN_CLOSED, "the channel is as good as closed");
    return transport;
}

bool channel_refuse(struct channel *channel, const warren_error *refusal) {
    if (!channel->is_open)
        return false;
    if (!channel->refusal)
        channel->refusal = error_clone(refusal);
    if (!channel->unanswered)
        channel_abort(channel);
    return true;
}

static void note_command(struct channel *channel, const struct command *command) {
    const struct connection *connection = channel->connection;
    const bool is_safe = connection_can_refuse(connection, command->queue, WARREN_NAME_MAX) &&
                         connection_can_refuse(connection, command->exchange, WARREN_NAME_MAX) &&
                         connection_can_refuse(connection, command->key, WARREN_NAME_MAX);
    channel->commands[channel->command_count++ % TRANSPORT_MOST_COMMANDS] =
        is_safe ? 0 : command_digest_of(command);
    channel->unanswered++;
}

/* The broker may close without sending its answers to the commands before the one that it refuses.
 * So the suspect is the oldest whose refusal it could not send. */
static void note_unanswered(const struct channel *channel, const warren_error *cause) {
    command_digest suspect = 0;
    for (unsigned age = channel->unanswered; age && !suspect; age--)
        suspect = channel->commands[(channel->command_count - age) % TRANSPORT_MOST_COMMANDS];
    if (suspect)
        fatal_declarations_note_unanswered(&channel->connection->fatal_declarations, suspect,
                                           cause);
}

bool channel_command(struct channel *channel, const struct command *command, warren_error *error) {
    warren_error fatal;
    if (channel->refusal)
        return true;
    if (!fatal_declarations_allow(&channel->connection->fatal_declarations, command, &fatal))
        return channel_refuse(channel, &fatal) || error_copy(error, &fatal);
    struct transport *transport = begin_sending(channel, error);
    if (!transport)
        return false;
    transport->operations->command(transport, channel->number, command);
    note_command(channel, command);
    return true;
}

bool channel_publish(struct channel *channel, struct route route, warren_message *message,
                     bool mandatory, warren_error *error) {
    struct transport *transport = begin_sending(channel, error);
    if (!transport || !size_limit_check(&channel->connection->size_limit, message->size, error) ||
        !transport->operations->publish(transport, channel->number, route, message, mandatory,
                                        error))
        return false;
    channel->published++;
    channel->connection->has_published = true;
    return true;
}

void channel_ack_ahead(struct channel *channel, uint64_t tag) {
    struct transport *transport = transport_of(channel);
    if (!transport)
        return;
    send_acks(channel);
    transport->operations->settle(transport, channel->number, tag, SETTLE_ACK);
    channel->acked_ahead = tag;
}

bool channel_settle(struct channel *channel, uint64_t tag, enum settlement settlement,
                    bool is_oldest, warren_error *error) {
    if (!apply(channel, channel->unsettled > 1 ? CHANNEL_SETTLE : CHANNEL_SETTLE_LAST, error))
        return false;
    struct transport *transport = transport_of(channel);
    if (tag == channel->acked_ahead)
        channel->acked_ahead = 0;
    else if (settlement == SETTLE_ACK && is_oldest)
        batch_ack(channel, tag);
    else if (transport && settlement != SETTLE_LEAVE)
        transport->operations->settle(transport, channel->number, tag, settlement);
    if (--channel->unsettled == 0 && channel->state == CHANNEL_CLOSING)
        send_close(channel);
    return true;
}

void channel_hand_back_left(struct channel *channel, uint64_t tag) {
    struct transport *transport = transport_of(channel);
    if (transport)
        transport->operations->settle(transport, channel->number, tag, SETTLE_HAND_BACK);
}

void channel_on_opened(struct channel *channel) {
    if (!connection_is_up(channel->connection) || !apply(channel, CHANNEL_OPENED, NULL))
        return;
    channel_limit_note_opened(channel->connection->channel_limit, channel);
    channel->is_open = true;
    if (channel->state == CHANNEL_CLOSING)
        send_close(channel);
    else
        channel->events->opened(channel);
}

void channel_on_answer(struct channel *channel, const struct answer *answer) {
    if (--channel->unanswered == 0 && channel->refusal)
        channel_abort(channel);
    channel->events->answered(channel, answer);
}

void channel_on_delivery(struct channel *channel, const struct arrival *arrival) {
    /* A closing channel leaves it alone, and its end sends the delivery back. */
    if (channel->kind != CHANNEL_RECEIVING || !apply(channel, CHANNEL_ACCEPT, NULL))
        return;
    channel->unsettled++;
    channel->events->delivered(channel, arrival);
}

void channel_on_ended(struct channel *channel, enum channel_action how, const warren_error *error) {
    warren_error too_large;
    error = size_limit_note_error(&channel->connection->size_limit, error, &too_large);
    channel->refused_command =
        how == CHANNEL_END && error && channel->connection->transport->refused_command;
    if (how == CHANNEL_LOSE && error)
        note_unanswered(channel, error);
    const warren_error *refusal = channel->refusal;
    channel->refusal = NULL;
    if (refusal && !error && !channel->unanswered) {
        error = refusal;
        channel->refused_command = true;
    }
    connection_remove_channel(channel->connection, channel);
    forget_acks(channel);
    channel->is_open = false;
    channel->unsettled = 0;
    apply(channel, how, NULL);
    channel->events->ended(channel, error);
    error_free(refusal);
}
