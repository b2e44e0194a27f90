/* Draws the page of `warren top` on a terminal, and handles its keys. Main thread. */
#ifndef CLI_DISPLAY_SCREEN_H
#define CLI_DISPLAY_SCREEN_H

#include "stats.h"

/* Zero it and set the first two fields. */
struct screen {
    struct stats *stats;
    const char *space;
    warren_error error; /* From the latest survey. */
    int scroll;
    int order;
};

void screen_draw(struct screen *screen);

/* Handles a key. Returns false if it is the key to quit. */
bool screen_press(struct screen *screen, int key);

#endif
