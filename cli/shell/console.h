/*
 * The shell's input and output. While it waits for a line it runs a process's callbacks, and their
 * output appears above the line being typed. Main thread.
 */
#ifndef CLI_SHELL_CONSOLE_H
#define CLI_SHELL_CONSOLE_H

#include <warren/process.h>

/* Call console_close even if this fails. */
bool console_open(warren_process *process, warren_error *error);

/* Returns false if input or output failed. The error has been printed. */
bool console_close(void);

bool console_is_interactive(void);

/*
 * Returns the next line without its line end, or NULL when the session is over. The line is valid
 * until the next call.
 */
char *console_read(void);

/* The number of the last line read from a pipe or a file. */
uint64_t console_line_number(void);

/* Runs callbacks until one sets `*is_done`. False if Ctrl-C or the session's end came first. */
bool console_await(const bool *is_done);

/* Runs the callbacks that are ready, without waiting. */
void console_run_ready(void);

/* Prints `label` and the bytes as one line of standard output. If it cannot, the session ends. */
bool console_print(const char *label, const char *bytes, size_t size);

#endif
