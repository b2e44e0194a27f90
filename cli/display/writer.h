/*
 * Writes text in columns and colours. It escapes text from other nodes, so that it cannot control
 * the terminal or fake a line. Main thread.
 */
#ifndef CLI_DISPLAY_WRITER_H
#define CLI_DISPLAY_WRITER_H

#include <stdio.h>
#include <warren/api.h>

enum style { PLAIN, BOLD, DIM, RED, YELLOW, GREEN, CYAN, BLUE, MAGENTA };

struct writer {
    FILE *out;
    int columns; /* The line's width. Longer text ends in an ellipsis. */
    bool has_colour;
    int column;         /* The current position. */
    int pending_spaces; /* Written only if text follows them. */
};

/* The columns that `text` takes once it is escaped. */
int text_width(const char *text);

/* The columns that are left on the line. */
int writer_columns_left(const struct writer *writer);

void writer_write(struct writer *writer, enum style style, const char *text);
void writer_printf(struct writer *writer, enum style style, const char *format, ...)
    WARREN_PRINTF(3, 4);
void writer_skip(struct writer *writer, int columns);

/* Each takes exactly `width` columns. Text that is too long ends in an ellipsis. */
void writer_align_left(struct writer *writer, enum style style, const char *text, int width);
void writer_align_right(struct writer *writer, enum style style, const char *text, int width);

void writer_end_line(struct writer *writer);

#endif
