/* Runs the user's COMMAND in a shell with a body on its standard input. One command at a time. */
#ifndef CLI_CHILD_H
#define CLI_CHILD_H

#include <warren/message.h>

/*
 * Runs `command` and waits for it. If it exits with 0, this returns true and stores its standard
 * output in `*output` as a new message. With a NULL `output`, the command shares our standard
 * output. Otherwise `failure` is a 500 whose details have the exit status or signal and the end of
 * the command's standard error. `operation` becomes WARREN_OPERATION, unless it is NULL.
 */
bool child_run(const char *command, const char *operation, const warren_message *input,
               warren_message **output, warren_error *failure);

/* Kills the running command's process group, if there is one. Safe in a signal handler. */
void child_kill(void);

#endif
