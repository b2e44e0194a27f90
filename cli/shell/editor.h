/*
 * Line editing and history with libedit. The drawing functions do nothing unless a line is being
 * typed. Main thread.
 */
#ifndef CLI_SHELL_EDITOR_H
#define CLI_SHELL_EDITOR_H

#include "lines.h"

/* `await_key` is called before each byte is read. If it returns false, the line is abandoned. */
bool editor_open(lines_wait *await_key);

void editor_close(void);

/*
 * Returns the next line, "" if it was abandoned, or NULL after Ctrl-D. The line is valid until the
 * next call.
 */
char *editor_read(void);

/* editor_hide erases the line being typed. editor_show redraws it below any new output. */
void editor_hide(void);
void editor_show(void);

/* Call it after the window was resized, or after the program was suspended and resumed. */
void editor_regain_terminal(bool was_suspended);

#endif
