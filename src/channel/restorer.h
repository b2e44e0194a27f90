/* Runs kept declarations on a pooled channel, and tries the refused ones again until they succeed.
 * A refusal there closes no consumer's channel. The I/O thread owns it. */
#ifndef CHANNEL_RESTORER_H
#define CHANNEL_RESTORER_H

#include "channel/declaration_run.h"
#include "channel/pool.h"

struct restorer {
    struct connection *connection;
    struct declaration_run run;
    struct lease lease;
    struct timer timer; /* The deadline of the next answer, or the next attempt. */
    struct connection_observer observer;
    bool is_observing;
    bool is_running;
    bool is_awaited; /* The connection counts as restoring until this attempt ends. */
    unsigned failures;
    struct problem problem;
};

/* Any thread. `queue` is for commands that name none, and may be NULL. */
void restorer_init(struct restorer *restorer, struct connection *connection,
                   struct declarations *declarations, const char *queue);

/* Runs all the declarations. If called on CONNECTION_UP, the senders wait for that. */
void restorer_start(struct restorer *restorer);

/* On one of the events of connection_note_exchange: runs the bindings again that may have gone with
 * that exchange. Ignores other events. */
void restorer_rebind(struct restorer *restorer, enum connection_event event);

/* The broker has refused `command`, which is now among the set's `refused`. */
void restorer_note_refusal(struct restorer *restorer, const struct command *command,
                           const warren_error *error);

/* Call it after a change to the set, which may have removed the last refused declaration. */
void restorer_review(struct restorer *restorer);

/* Also forgets what was refused. */
void restorer_stop(struct restorer *restorer);

#endif
