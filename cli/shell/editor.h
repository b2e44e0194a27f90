/* Line editing and history on a terminal, from libedit. Until it is open, or while no line is being
 * typed, the functions that draw do nothing. Main thread. */
#ifndef CLI_SHELL_EDITOR_H
#define CLI_SHELL_EDITOR_H

#include "lines.h"

/* `await_key` runs before each byte is read. If it returns false, the line is given up. */
bool editor_open(lines_wait *await_key);

void editor_close(void);

/* The next line, which is empty if it was given up, or NULL after Ctrl-D. Borrowed until the next.
 */
char *editor_read(void);

/* Takes the line that is being typed off the screen, and puts it back below what was printed. */
void editor_hide(void);
void editor_show(void);

/* After a change of the window's size, or after another program has had the terminal. */
void editor_regain_terminal(bool was_suspended);

#endif
