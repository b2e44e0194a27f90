/* Finds out a queue's type, which AMQP has no method for. A virtual host's default type decides it
 * for a queue that was declared without one. No state. */
#ifndef CHANNEL_QUEUE_TYPE_H
#define CHANNEL_QUEUE_TYPE_H

#include "transport/command.h"

#include <string.h>
#include <warren/error.h>

enum queue_type { QUEUE_TYPE_UNKNOWN, QUEUE_TYPE_CLASSIC, QUEUE_TYPE_QUORUM };

/* The size of the broker's answer, without the names of the queue and the vhost. */
enum { QUEUE_TYPE_ANSWER_BYTES = 112 };

/* Consumes as if from a stream. The broker closes the channel with an error that names the type,
 * and delivers nothing. It needs only the read permission. Send it before any prefetch is set, so
 * that a real stream refuses it too. */
static inline struct command queue_type_query(const char *queue) {
    struct command command = {.kind = COMMAND_CONSUME, .start.kind = START_NEXT};
    text_format(command.queue, sizeof command.queue, "%s", queue);
    return command;
}

/* The broker cuts its error text at 255 bytes, so a very long name leaves the type unknown. */
static inline enum queue_type queue_type_from_error(const warren_error *error) {
    if (strstr(error->message, "of queue type rabbit_quorum_queue"))
        return QUEUE_TYPE_QUORUM;
    return strstr(error->message, "of queue type rabbit_classic_queue") ? QUEUE_TYPE_CLASSIC
                                                                        : QUEUE_TYPE_UNKNOWN;
}

#endif
