/* Publishes the copies that replace deliveries. The I/O thread owns it. */
#include "endpoints/receive/copy_writer.h"

#include "core/container.h"
#include "core/error.h"

enum { FIRST_CAPACITY = 16 };

static struct copy_writer *writer_of(struct channel *channel) {
    return CONTAINER_OF(channel, struct copy_writer, channel);
}

static bool publish(struct copy_writer *writer, struct replacement *held, warren_error *error) {
    if (!held->copy || !writer->is_ready)
        return true;
    if (!channel_publish(&writer->channel, (struct route){held->exchange, held->key}, held->copy,
                         false, error))
        return false;
    held->sequence = writer->channel.published;
    writer->unconfirmed++;
    return true;
}

static void on_opened(struct channel *channel) {
    channel_command(channel, &(struct command){.kind = COMMAND_CONFIRM}, NULL);
}

static void on_answered(struct channel *channel, const struct answer *answer) {
    struct copy_writer *writer = writer_of(channel);
    writer->is_opening = false;
    writer->is_ready = true;
    warren_error error;
    bool is_sent = true;
    for (size_t i = 0; i < writer->count && is_sent; i++)
        is_sent = publish(writer, &writer->held[i], &error);
    writer->changed(writer, is_sent ? NULL : &error);
}

static void on_confirmed(struct channel *channel, uint64_t sequence, bool through, bool accepted) {
    struct copy_writer *writer = writer_of(channel);
    for (size_t i = 0; i < writer->count; i++) {
        struct replacement *held = &writer->held[i];
        if (!held->sequence || held->sequence > sequence || (!through && held->sequence < sequence))
            continue;
        held->sequence = 0;
        writer->unconfirmed--;
        if (accepted) {
            warren_message_release(held->copy);
            held->copy = NULL;
        }
    }
    writer->is_ready = writer->is_ready && accepted;
    writer->changed(writer, NULL);
}

static void on_ended(struct channel *channel, const warren_error *error) {
    struct copy_writer *writer = writer_of(channel);
    for (size_t i = 0; i < writer->count; i++)
        writer->held[i].sequence = 0;
    writer->unconfirmed = 0;
    writer->is_ready = false;
    writer->is_opening = true;
    warren_error problem;
    if (writer->is_closed) {
        channel_close(channel);
        writer->changed(writer, NULL);
    } else if (channel->state == CHANNEL_RECOVERING) {
        return;
    } else if (error || !channel_open(channel, &problem)) {
        writer->changed(writer, error ? error : &problem);
    }
}

bool copy_writer_open(struct copy_writer *writer, struct connection *connection,
                      warren_error *error) {
    static const struct channel_events events = {
        .opened = on_opened,
        .ended = on_ended,
        .answered = on_answered,
        .confirmed = on_confirmed,
    };
    channel_init(&writer->channel, connection, CHANNEL_SENDING, &events);
    writer->is_opening = true;
    return channel_open(&writer->channel, error);
}

bool copy_writer_add(struct copy_writer *writer, struct replacement replacement,
                     warren_error *error) {
    if (writer->count == writer->capacity) {
        const size_t capacity = writer->capacity ? 2 * writer->capacity : FIRST_CAPACITY;
        struct replacement *held = reallocarray(writer->held, capacity, sizeof *held);
        if (!held) {
            warren_message_release(replacement.copy);
            return error_no_memory(error);
        }
        writer->held = held;
        writer->capacity = capacity;
    }
    writer->held[writer->count++] = replacement;
    return publish(writer, &writer->held[writer->count - 1], error);
}

void copy_writer_send_again(struct copy_writer *writer) {
    writer->is_opening = true;
    writer->is_ready = false;
    channel_close(&writer->channel);
}

size_t copy_writer_acknowledge(struct copy_writer *writer, struct channel *deliveries) {
    size_t left = 0;
    size_t removals = 0;
    for (size_t i = 0; i < writer->count; i++) {
        const struct replacement held = writer->held[i];
        if (held.copy)
            writer->held[left++] = held;
        else if (held.tag && channel_settle(deliveries, held.tag, SETTLE_ACK, left == 0, NULL))
            removals += held.is_removal;
    }
    writer->count = left;
    return removals;
}

static void forget_all(struct copy_writer *writer) {
    for (size_t i = 0; i < writer->count; i++)
        warren_message_release(writer->held[i].copy);
    writer->count = 0;
    writer->unconfirmed = 0;
}

void copy_writer_hand_back(struct copy_writer *writer, struct channel *deliveries) {
    for (size_t i = 0; i < writer->count; i++)
        channel_settle(deliveries, writer->held[i].tag, SETTLE_HAND_BACK, false, NULL);
    forget_all(writer);
}

void copy_writer_close(struct copy_writer *writer) {
    writer->is_closed = true;
    forget_all(writer);
    free(writer->held);
    writer->held = NULL;
    writer->capacity = 0;
    channel_abort(&writer->channel);
}
