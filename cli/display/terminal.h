/* Full-screen terminal mode and key decoding. Main thread. */
#ifndef CLI_DISPLAY_TERMINAL_H
#define CLI_DISPLAY_TERMINAL_H

#include <stdbool.h>

struct screen_size {
    int columns;
    int lines;
};

/* Any other key is represented by its character. */
enum { KEY_UP = 256, KEY_DOWN, KEY_PAGE_UP, KEY_PAGE_DOWN, KEY_HOME, KEY_END };

/* Whether standard output is a terminal that can be drawn on. */
bool terminal_is_drawable(void);

/* terminal_enter switches to full screen and unbuffered keys. terminal_leave undoes both. */
void terminal_enter(void);
void terminal_leave(void);

struct screen_size terminal_size(void);

/*
 * Replaces screen line `number` (from 0) by the first line of `text`. Returns the rest of `text`.
 */
const char *terminal_put_line(int number, const char *text);

/* Takes the next key from the front of what was typed. */
int terminal_next_key(const char **typed);

#endif
