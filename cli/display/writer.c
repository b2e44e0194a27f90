/* Writes text in columns and colours, and escapes whatever is not printable. Main thread. */
#include "writer.h"

#include <stdarg.h>
#include <string.h>
#include <unictype.h>
#include <unistr.h>
#include <uniwidth.h>

enum { LINE_SIZE = 1024, LAST_BYTE = 0xff };

static const char *const style_codes[] = {
    [PLAIN] = "0",  [BOLD] = "1",  [DIM] = "2",   [RED] = "1;31",   [YELLOW] = "33",
    [GREEN] = "32", [CYAN] = "36", [BLUE] = "34", [MAGENTA] = "35",
};

/* One character, as it is shown. */
struct glyph {
    char text[sizeof "\\u{10ffff}"];
    int width;
};

/* Unicode format characters are escaped too, because some reverse the text's direction. */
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

int writer_columns_left(const struct writer *writer) {
    return writer->columns - writer->column;
}

/* Returns the number of columns written. */
static int write_within(struct writer *writer, enum style style, const char *text, int room) {
    if (!*text || room <= 0)
        return 0;
    fprintf(writer->out, "%*s", writer->pending_spaces, "");
    writer->pending_spaces = 0;
    const bool is_styled = writer->has_colour && style != PLAIN;
    if (is_styled)
        fprintf(writer->out, "\033[%sm", style_codes[style]);
    int width = 0;
    while (*text) {
        const struct glyph glyph = next_glyph(&text);
        if (glyph.width > room - width)
            break;
        fputs(glyph.text, writer->out);
        width += glyph.width;
    }
    if (is_styled)
        fprintf(writer->out, "\033[%sm", style_codes[PLAIN]);
    writer->column += width;
    return width;
}

void writer_write(struct writer *writer, enum style style, const char *text) {
    writer_align_left(writer, style, text, text_width(text));
}

void writer_printf(struct writer *writer, enum style style, const char *format, ...) {
    char text[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    writer_write(writer, style, text);
}

void writer_skip(struct writer *writer, int columns) {
    if (columns <= 0)
        return;
    writer->pending_spaces += columns;
    writer->column += columns;
}

void writer_align_left(struct writer *writer, enum style style, const char *text, int width) {
    if (width > writer_columns_left(writer))
        width = writer_columns_left(writer);
    const bool fits = text_width(text) <= width;
    int used = write_within(writer, style, text, fits ? width : width - 1);
    if (!fits)
        used += write_within(writer, style, "…", width - used);
    writer_skip(writer, width - used);
}

void writer_align_right(struct writer *writer, enum style style, const char *text, int width) {
    const int spare = width - text_width(text);
    writer_skip(writer, spare);
    writer_align_left(writer, style, text, spare > 0 ? width - spare : width);
}

void writer_end_line(struct writer *writer) {
    fputc('\n', writer->out);
    writer->column = writer->pending_spaces = 0;
}
