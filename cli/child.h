/* Runs the user's COMMAND in a shell with a body on its standard input. One at a time. */
#ifndef CLI_CHILD_H
#define CLI_CHILD_H

#include <warren/message.h>

/* Waits for `command`. If it exits with 0, returns true, with what it printed as the new `*output`;
 * if `output` is NULL, it prints on our standard output instead. Otherwise `failure` is a 500 whose
 * details hold the command's status or signal and the end of its standard error. */
bool child_run(const char *command, const warren_message *input, warren_message **output,
               warren_error *failure);

/* Kills the running command, if there is one, and all that it started. Safe in a signal handler. */
void child_kill(void);

#endif
