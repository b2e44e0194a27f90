/* Carries out a channel's commands. The broker's lock must be held. */
#ifndef TRANSPORT_MEMORY_COMMANDS_H
#define TRANSPORT_MEMORY_COMMANDS_H

#include "transport/memory/session.h"

/* Answers the command. After false, the channel must be closed with `error`. */
bool mem_command_run(struct mem_session *session, const struct command *command,
                     warren_error *error);

#endif
