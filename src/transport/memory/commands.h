/* Runs a channel's commands at the broker. The caller holds the broker's lock. */
#ifndef TRANSPORT_MEMORY_COMMANDS_H
#define TRANSPORT_MEMORY_COMMANDS_H

#include "transport/memory/session.h"

/* Runs the command and queues its answer. On false, close the channel with `error`. */
bool mem_command_run(struct mem_session *session, const struct command *command,
                     warren_error *error);

#endif
