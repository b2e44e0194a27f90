/* Delivers signals through a signalfd, for the commands that poll. Main thread. */
#ifndef CLI_SIGNALS_H
#define CLI_SIGNALS_H

/* Blocks the signals in `numbers`, which ends with 0. Returns a descriptor that is readable when
 * one has come, or -1 with errno set. */
int signals_open(const int *numbers);

/* Reads one signal and returns its number, or 0 if the read fails. */
int signals_take(int descriptor);

#endif
