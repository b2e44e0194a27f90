/* The whole screen of a terminal, and its keys. Main thread. */
#ifndef CLI_WATCH_TERMINAL_H
#define CLI_WATCH_TERMINAL_H

#include <stdbool.h>

struct screen_size {
    int columns;
    int lines;
};

/* Any other key is its own character. */
enum { KEY_UP = 256, KEY_DOWN, KEY_PAGE_UP, KEY_PAGE_DOWN, KEY_HOME, KEY_END };

/* Whether standard output is a terminal that can be drawn on. */
bool terminal_is_there(void);

/* Takes the screen over, and reads keys as they are pressed. terminal_leave puts all of it back. */
void terminal_enter(void);
void terminal_leave(void);

struct screen_size terminal_size(void);

/* Replaces one line, counted from 0, with the first of `text`. Returns the text after that. */
const char *terminal_put_line(int number, const char *text);

/* Takes the next key from the front of what was typed. */
int terminal_next_key(const char **typed);

#endif
