/* Remembers the declarations that the broker answers by closing the whole connection, so that they
 * are not sent again on the next one. RabbitMQ 3 does that for an exchange type that it does not
 * know, and RabbitMQ 4 for a transient queue that is not exclusive, if those are denied. The I/O
 * thread owns it.
 *
 * RabbitMQ 4 also does that for any refusal that it cannot send (see connection_can_refuse). The
 * cause of that refusal may pass, so such a command is held back only for a while. */
#ifndef CHANNEL_FATAL_DECLARATIONS_H
#define CHANNEL_FATAL_DECLARATIONS_H

#include "core/clock.h"
#include "transport/command.h"

enum { MOST_UNKNOWN_TYPES = 16, MOST_LOST_REFUSALS = 16 };

/* A short hash of a command's kind and names. Never 0. */
typedef uint16_t command_digest;

struct lost_refusal {
    command_digest command;
    unsigned count;
    instant until;
};

struct fatal_declarations {
    bool denies_transient_queues;
    size_t type_count; /* May exceed the array. Then only the standard types are allowed. */
    char unknown_types[MOST_UNKNOWN_TYPES][EXCHANGE_TYPE_SIZE];
    struct lost_refusal lost_refusals[MOST_LOST_REFUSALS]; /* Used from the start. */
};

command_digest command_digest_of(const struct command *command);

/* The connection has ended over `cause` while that command, whose refusal the broker might not be
 * able to send, was the oldest such command of its channel without an answer. */
void fatal_declarations_note_unanswered(struct fatal_declarations *fatal, command_digest command,
                                        const warren_error *cause);

/* Whether `error` is that of fatal_declarations_allow for such a command. */
bool fatal_declarations_is_lost_refusal(const warren_error *error);

/* An open connection has ended. Any other cause makes it forget, since the broker may come back
 * with other plugins or settings. */
void fatal_declarations_note_loss(struct fatal_declarations *fatal, const warren_error *cause);

/* Fails with WARREN_CONFLICT if `command` is known to close the connection. */
bool fatal_declarations_allow(const struct fatal_declarations *fatal, const struct command *command,
                              warren_error *error);

#endif
