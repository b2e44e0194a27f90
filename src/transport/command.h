/*
 * The synchronous AMQP commands that a channel can send, and their answers. Plain values, each
 * owned by one thread. The comment on a kind lists the fields that it uses.
 */
#ifndef TRANSPORT_COMMAND_H
#define TRANSPORT_COMMAND_H

#include "core/text.h"

#include <warren/error.h>

enum command_kind {
    /* exchange, exchange_type, durable, auto_delete, internal, passive, arguments. A type that
     * RabbitMQ 3 does not know closes the whole connection. */
    COMMAND_DECLARE_EXCHANGE,
    COMMAND_DELETE_EXCHANGE, /* exchange */
    COMMAND_DECLARE_QUEUE,   /* queue, durable, exclusive, auto_delete, passive, arguments */
    COMMAND_DELETE_QUEUE,    /* queue */
    COMMAND_PURGE_QUEUE,     /* queue */
    /* All four fields identify a binding. The order of the arguments does not matter, and NULL is
     * the same as an empty object. */
    COMMAND_BIND,            /* queue, exchange, key, arguments */
    COMMAND_UNBIND,          /* queue, exchange, key, arguments */
    COMMAND_BIND_EXCHANGE,   /* destination, exchange (the source), key, arguments */
    COMMAND_UNBIND_EXCHANGE, /* destination, exchange (the source), key, arguments */
    COMMAND_CONFIRM,         /* The broker confirms every later publish, counting from 1. */
    COMMAND_PREFETCH,        /* prefetch, for the next consumer; 0 is no limit */
    COMMAND_CONSUME, /* queue, arguments, start, exclusive. A channel has one consumer at a time. */
    COMMAND_CANCEL,  /* No delivery follows its answer. Send it after on_cancelled too. */
    /* queue, of a channel with no consumer. The delivery, if there is one, precedes the answer. */
    COMMAND_GET,
};

/* The exchange types that every broker has. Plugins add others. */
#define EXCHANGE_TOPIC "topic"
#define EXCHANGE_DIRECT "direct"
#define EXCHANGE_FANOUT "fanout"
#define EXCHANGE_HEADERS "headers"

/* Where a consumer of a stream queue begins. */
struct stream_start {
    enum { START_NOT_A_STREAM, START_FIRST, START_LAST, START_NEXT, START_OFFSET, START_TIME } kind;
    int64_t value; /* An offset, or seconds since the epoch. */
};

/* AMQP allows 255 bytes, but a node keeps a command for each binding, and real types are short. */
enum { EXCHANGE_TYPE_SIZE = 48 };

/* What an exchange must be for a binding to filter as it reads. */
enum exchange_requirement { REQUIRES_NOTHING, REQUIRES_HEADERS, REQUIRES_NOT_HEADERS };

struct command {
    enum command_kind kind;
    union {
        char queue[NAME_SIZE];
        char destination[NAME_SIZE]; /* An exchange. */
    };
    char exchange[NAME_SIZE];
    char key[NAME_SIZE];
    char exchange_type[EXCHANGE_TYPE_SIZE]; /* Empty means topic. */
    bool durable;
    bool exclusive;
    bool auto_delete;
    bool internal;
    bool passive; /* Only checks that the queue or exchange exists. */
    /* For COMMAND_CONSUME. It takes the place of the channel's consumer, with a prefetch of its
     * own. The queue has a consumer throughout. Not for a stream or an exclusive consumer. */
    bool replaces;
    /* These three are for channel/declaration_attempt.h, and transports ignore them. */
    bool creates_if_missing; /* With `passive`. The other fields say how. */
    bool notes_creation;     /* Of a queue that may be a quorum queue. Not with `passive`. */
    enum exchange_requirement requirement; /* Of a binding whose exchange's type is unknown. */
    uint16_t prefetch;
    struct stream_start start;
    /* NULL, or an object that nobody changes any more. Code that keeps a copy of the command takes
     * a reference. */
    json_t *arguments;
};

static inline bool command_binds(const struct command *command) {
    return command->kind == COMMAND_BIND || command->kind == COMMAND_BIND_EXCHANGE;
}

/* "" and "#" are the usual ways to ask for everything. */
static inline bool command_binding_has_pattern(const struct command *binding) {
    return *binding->key && strcmp(binding->key, "#") != 0;
}

/* It always exists, and the broker refuses even a passive declaration of it. */
static inline bool command_is_default_exchange(const struct command *command) {
    return command->kind == COMMAND_DECLARE_EXCHANGE && !*command->exchange;
}

static inline const char *command_exchange_type(const struct command *command) {
    return *command->exchange_type ? command->exchange_type : EXCHANGE_TOPIC;
}

/*
 * Fails unless `arguments` is NULL, or an object that can be sent as an AMQP table. A transport
 * refuses a command that fails this, by closing its channel.
 */
bool command_check_arguments(const json_t *arguments, warren_error *error);

/* A passive declaration, whose answer has the queue's counts. */
static inline struct command command_count_queue(const char *queue) {
    struct command command = {.kind = COMMAND_DECLARE_QUEUE, .passive = true};
    text_format(command.queue, sizeof command.queue, "%s", queue);
    return command;
}

/* A queue declaration fills in both counts. A delete, a purge or a get counts the messages that it
 * took. */
struct answer {
    uint32_t messages;
    uint32_t consumers;
};

#endif
