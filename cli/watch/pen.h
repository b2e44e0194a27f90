/* Writing text in columns. What other nodes say goes through here, so that none of it can steer the
 * terminal or forge a line. Main thread. */
#ifndef CLI_WATCH_PEN_H
#define CLI_WATCH_PEN_H

#include <stdio.h>
#include <warren/api.h>

enum ink { PLAIN, BOLD, DIM, RED, YELLOW, GREEN, CYAN, BLUE, MAGENTA };

struct pen {
    FILE *out;
    int columns; /* Text that would pass them ends in an ellipsis. */
    bool has_colour;
    int column; /* Where it stands. */
    int owed;   /* Spaces that are written only if something follows them. */
};

/* The columns that `text` takes once it is escaped. */
int text_width(const char *text);

/* The columns that are left on the line. */
int pen_room(const struct pen *pen);

void pen_write(struct pen *pen, enum ink ink, const char *text);
void pen_printf(struct pen *pen, enum ink ink, const char *format, ...) WARREN_PRINTF(3, 4);
void pen_skip(struct pen *pen, int columns);

/* Each takes exactly `width` columns. Text that is too long ends in an ellipsis. */
void pen_left(struct pen *pen, enum ink ink, const char *text, int width);
void pen_right(struct pen *pen, enum ink ink, const char *text, int width);

void pen_end_line(struct pen *pen);

#endif
