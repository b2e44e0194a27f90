/* The shell's keyboard and screen. While it waits for a line, it runs a process's callbacks, and
 * what they print goes above the line that is being typed. Main thread. */
#ifndef CLI_SHELL_CONSOLE_H
#define CLI_SHELL_CONSOLE_H

#include <warren/process.h>

/* Follow it with console_close either way. */
bool console_open(warren_process *process, warren_error *error);

/* False if the input could not be read; it has said why. */
bool console_close(void);

bool console_is_interactive(void);

/* The next line, without its end, or NULL when the session is over. Borrowed until the next. */
char *console_read(void);

/* Of the last line that was read from a pipe or a file. */
uint64_t console_line_number(void);

/* Runs callbacks until one sets `*is_done`. False if Ctrl-C or the session's end came first. */
bool console_await(const bool *is_done);

/* Runs the callbacks that are due. */
void console_catch_up(void);

/* Prints `label` and the bytes as one line of standard output. If it cannot, the session ends. */
bool console_print(const char *label, const char *bytes, size_t size);

#endif
