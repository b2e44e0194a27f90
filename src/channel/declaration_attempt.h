/* Sends one declaration or binding, in as many forms as it takes. The I/O thread owns it.
 *
 * AMQP cannot ask what exists, so some questions are answered only by a refusal, which closes the
 * channel. Whoever runs declarations passes each refusal here, and sends the command again on a new
 * channel if that is called for. There are five such cases:
 *
 * - With `creates_if_missing`, a passive declaration comes first, and a real one follows a 404.
 * - `notes_creation` does the same, to learn whether the queue is a new quorum queue. If it states
 *   no type, one more declaration as a classic queue tells.
 * - Only a classic queue has x-max-priority. If the vhost's default type refuses that argument, the
 *   queue is declared as a classic one.
 * - While another client creates a queue, RabbitMQ may say that its node is down. The
 *   declaration is repeated a few times.
 * - A binding with a `requirement` is preceded by a probe: a binding with an invalid
 *   x-match, which only a headers exchange refuses. It needs the same permissions as the real one,
 *   and is removed in the same round trip. */
#ifndef CHANNEL_DECLARATION_ATTEMPT_H
#define CHANNEL_DECLARATION_ATTEMPT_H

#include "core/clock.h"
#include "transport/command.h"

struct channel;
struct connection;

/* The most commands that declaration_attempt_send sends. */
enum { ATTEMPT_MOST_COMMANDS = 3 };

/* RabbitMQ writes a new quorum queue's name to disk up to a second late, or when it creates the
 * next one. If it crashes before that, the queue's confirmed messages are lost. */
enum { QUORUM_QUEUE_SAVE_MS = 1200 };

/* Starts zeroed, and is zeroed again when the command has an outcome. */
struct declaration_attempt {
    bool was_missing;
    bool lost_race; /* Someone else has created it since, with other settings. */
    bool states_classic;
    enum { PROBE_NEEDED, PROBE_SENT, PROBE_LEFT_BEHIND, PROBE_NOT_NEEDED } probe;
    unsigned char node_down_repeats;
    unsigned char answers;       /* So far. */
    unsigned char other_answers; /* How many it takes, apart from the command's own. */
};

/* A connection's latest probe, so that a run of bindings to one exchange needs few. */
struct probed_exchange {
    char name[NAME_SIZE];
    enum exchange_requirement meets;
    instant valid_until;
};

/* Returns false if the channel is ending. */
bool declaration_attempt_send(struct declaration_attempt *attempt, struct channel *channel,
                              const struct command *command);

/* Returns whether the command has now succeeded. */
bool declaration_attempt_note_answer(struct declaration_attempt *attempt,
                                     struct connection *connection, const struct command *command);

/* The broker has refused what was sent. Returns true if the command is to be sent again. Otherwise
 * it has failed with `error`, which this may reword. */
bool declaration_attempt_retry(struct declaration_attempt *attempt, struct connection *connection,
                               const struct command *command, warren_error *error);

/* Fills in why a binding does not suit the type of its exchange. Returns false. */
bool binding_refuse_exchange(const struct command *binding, warren_error *error);

#endif
