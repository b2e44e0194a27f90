/* Writing text in columns, with whatever is not printable escaped. Main thread. */
#include "pen.h"

#include <stdarg.h>
#include <string.h>
#include <unictype.h>
#include <unistr.h>
#include <uniwidth.h>

enum { LINE_SIZE = 1024, LAST_BYTE = 0xff };

static const char *const inks[] = {
    [PLAIN] = "0",  [BOLD] = "1",  [DIM] = "2",   [RED] = "1;31",   [YELLOW] = "33",
    [GREEN] = "32", [CYAN] = "36", [BLUE] = "34", [MAGENTA] = "35",
};

/* One character, as it is shown. */
struct glyph {
    char text[sizeof "\\u{10ffff}"];
    int width;
};

/* Formatting characters are escaped too, since some of them turn the rest of the line around. */
static struct glyph next_glyph(const char **text) {
    const uint8_t *bytes = (const uint8_t *)*text;
    struct glyph glyph = {0};
    ucs4_t character = 0;
    const int length = u8_strmbtouc(&character, bytes);
    *text += length > 0 ? length : 1;
    if (length > 0 && uc_is_print(character) && !uc_is_general_category(character, UC_FORMAT)) {
        memcpy(glyph.text, bytes, (size_t)length);
        glyph.width = uc_width(character, "UTF-8");
    } else if (length <= 0 || character <= LAST_BYTE) {
        glyph.width = snprintf(glyph.text, sizeof glyph.text, "\\x%02x",
                               (uint8_t)(length > 0 ? character : *bytes));
    } else {
        glyph.width = snprintf(glyph.text, sizeof glyph.text, "\\u{%x}", character & 0x1fffffU);
    }
    return glyph;
}

int text_width(const char *text) {
    int width = 0;
    while (*text)
        width += next_glyph(&text).width;
    return width;
}

int pen_room(const struct pen *pen) {
    return pen->columns - pen->column;
}

/* Returns the columns that it took. */
static int write_within(struct pen *pen, enum ink ink, const char *text, int room) {
    if (!*text || room <= 0)
        return 0;
    fprintf(pen->out, "%*s", pen->owed, "");
    pen->owed = 0;
    const bool is_inked = pen->has_colour && ink != PLAIN;
    if (is_inked)
        fprintf(pen->out, "\033[%sm", inks[ink]);
    int width = 0;
    while (*text) {
        const struct glyph glyph = next_glyph(&text);
        if (glyph.width > room - width)
            break;
        fputs(glyph.text, pen->out);
        width += glyph.width;
    }
    if (is_inked)
        fprintf(pen->out, "\033[%sm", inks[PLAIN]);
    pen->column += width;
    return width;
}

void pen_write(struct pen *pen, enum ink ink, const char *text) {
    pen_left(pen, ink, text, text_width(text));
}

void pen_printf(struct pen *pen, enum ink ink, const char *format, ...) {
    char text[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    pen_write(pen, ink, text);
}

void pen_skip(struct pen *pen, int columns) {
    if (columns <= 0)
        return;
    pen->owed += columns;
    pen->column += columns;
}

void pen_left(struct pen *pen, enum ink ink, const char *text, int width) {
    if (width > pen_room(pen))
        width = pen_room(pen);
    const bool fits = text_width(text) <= width;
    int used = write_within(pen, ink, text, fits ? width : width - 1);
    if (!fits)
        used += write_within(pen, ink, "…", width - used);
    pen_skip(pen, width - used);
}

void pen_right(struct pen *pen, enum ink ink, const char *text, int width) {
    const int spare = width - text_width(text);
    pen_skip(pen, spare);
    pen_left(pen, ink, text, spare > 0 ? width - spare : width);
}

void pen_end_line(struct pen *pen) {
    fputc('\n', pen->out);
    pen->column = pen->owed = 0;
}
