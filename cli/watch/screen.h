/* The page of `warren top` on a terminal: drawing it, and the keys that move it. Main thread. */
#ifndef CLI_WATCH_SCREEN_H
#define CLI_WATCH_SCREEN_H

#include "board.h"

/* Fill in the first two. */
struct screen {
    struct board *board;
    const char *space;
    warren_error trouble; /* Of the latest survey. */
    int scroll;
    int order;
};

void screen_draw(struct screen *screen);

/* False for a key that quits. */
bool screen_press(struct screen *screen, int key);

#endif
