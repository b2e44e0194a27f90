/*
 * The synchronous AMQP commands that a channel can send, and their answers. Plain values, each
 * owned by one thread. The comment on a kind lists the fields that it uses.
 */
#ifndef TRANSPORT_COMMAND_H
#define TRANSPORT_COMMAND_H

#include "core/text.h"

enum command_kind {
    COMMAND_DECLARE_EXCHANGE, /* exchange, exchange_type, durable, passive, arguments */
    COMMAND_DELETE_EXCHANGE,  /* exchange */
    COMMAND_DECLARE_QUEUE,    /* queue, durable, exclusive, passive, arguments */
    COMMAND_DELETE_QUEUE,     /* queue */
    COMMAND_PURGE_QUEUE,      /* queue */
    COMMAND_BIND,             /* queue, exchange, key */
    COMMAND_UNBIND,           /* queue, exchange, key */
    COMMAND_CONFIRM,          /* The broker confirms every later publish, counting from 1. */
    COMMAND_PREFETCH,         /* prefetch, for the next consumer; 0 is no limit */
    COMMAND_CONSUME, /* queue, arguments, start, exclusive. A channel has one consumer at a time. */
    COMMAND_CANCEL,  /* No delivery follows its answer. Send it after on_cancelled too. */
};

enum exchange_type { EXCHANGE_TOPIC, EXCHANGE_DIRECT, EXCHANGE_FANOUT };

/* Where a consumer of a stream queue begins. */
struct stream_start {
    enum { START_NOT_A_STREAM, START_FIRST, START_LAST, START_NEXT, START_OFFSET, START_TIME } kind;
    int64_t value; /* An offset, or seconds since the epoch. */
};

struct command {
    enum command_kind kind;
    char queue[NAME_SIZE];
    char exchange[NAME_SIZE];
    char key[NAME_SIZE];
    enum exchange_type exchange_type;
    bool durable;
    bool exclusive;
    bool passive; /* Only checks that the queue or exchange exists. */
    uint16_t prefetch;
    struct stream_start start;
    json_t *arguments; /* NULL, or an immutable object of strings, integers and booleans. */
};

/* A passive declaration, whose answer has the queue's counts. */
static inline struct command command_count_queue(const char *queue) {
    struct command command = {.kind = COMMAND_DECLARE_QUEUE, .passive = true};
    text_format(command.queue, sizeof command.queue, "%s", queue);
    return command;
}

/* A queue declaration fills in both counts. A delete or purge counts the messages it removed. */
struct answer {
    uint32_t messages;
    uint32_t consumers;
};

#endif
