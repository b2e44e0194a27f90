/* Draws the page of `warren top` on a terminal, and handles its keys. Main thread. */
#include "screen.h"

#include "format.h"
#include "terminal.h"
#include "view.h"

#include <limits.h>

/* These lines do not scroll: the summary, the error line, the headings and the footer. */
enum { HEADER_LINES = 3, FOOTER_LINES = 1 };

static const struct {
    const char *hint;
    enum metric kind;
} orders[] = {
    {"sorted by name", METRIC_COUNT}, {"sorted by calls", RATE},
    {"sorted by errors", ERRORS},     {"sorted by p99", P99},
    {"sorted by backlog", BACKLOG},   {"sorted by busy", SATURATION},
};

static int body_lines(void) {
    const int lines = terminal_size().lines - HEADER_LINES - FOOTER_LINES;
    return lines > 1 ? lines : 1;
}

static struct writer writer_for(FILE *out) {
    const char *no_colour = getenv("NO_COLOR");
    return (struct writer){out, terminal_size().columns, !no_colour || !*no_colour};
}

static void write_page(struct writer *writer, const struct screen *screen) {
    const struct stats *stats = screen->stats;
    view_summary(writer, stats, screen->space);
    if (screen->error.kind != WARREN_OK)
        writer_printf(writer, RED, "Not up to date: %s", screen->error.message);
    writer_end_line(writer);
    view_services(writer, stats, true);
    if (!stats->services)
        writer_write(writer, DIM, stats->surveys ? "No service answers in this space." : "Asking…");
    writer_end_line(writer);
    view_processes(writer, stats);
}

/* Writes nothing unless the whole hint fits. */
static void put_hint(struct writer *writer, const char *key, const char *meaning) {
    enum { HINT_GAP = 3 };
    if (text_width(key) + text_width(" ") + text_width(meaning) > writer_columns_left(writer))
        return;
    writer_write(writer, BOLD, key);
    writer_printf(writer, DIM, " %s", meaning);
    writer_skip(writer, HINT_GAP);
}

static void draw_footer(const struct screen *screen, int line, int below) {
    struct writer writer = writer_for(stdout);
    terminal_put_line(line, "");
    put_hint(&writer, "q", "quit");
    put_hint(&writer, "s", orders[screen->order].hint);
    if (screen->scroll || below)
        put_hint(&writer, "↑↓", "scroll");
    if (below)
        put_hint(&writer, format_count(below).text, "more");
}

static int count_lines(const char *text) {
    int count = 0;
    for (; (text = strchr(text, '\n')); text++)
        count++;
    return count;
}

static void draw_page(struct screen *screen, const char *page) {
    const int lines = terminal_size().lines;
    const int beyond = count_lines(page) - HEADER_LINES - body_lines();
    screen->scroll = screen->scroll > beyond ? beyond : screen->scroll;
    screen->scroll = screen->scroll < 0 ? 0 : screen->scroll;
    for (int line = 0; line < lines; line++) {
        for (int i = 0; line == HEADER_LINES && i < screen->scroll; i++)
            page = strchr(page, '\n') + 1;
        page = terminal_put_line(line, page);
    }
    if (lines > HEADER_LINES + FOOTER_LINES)
        draw_footer(screen, lines - 1, beyond > 0 ? beyond - screen->scroll : 0);
}

void screen_draw(struct screen *screen) {
    char *page = NULL;
    size_t size = 0;
    struct writer writer = writer_for(open_memstream(&page, &size));
    if (!writer.out)
        return;
    stats_sort(screen->stats, orders[screen->order].kind);
    write_page(&writer, screen);
    if (fclose(writer.out) == 0 && page)
        draw_page(screen, page);
    free(page);
    fflush(stdout);
}

bool screen_press(struct screen *screen, int key) {
    if (key == 's')
        screen->order = (screen->order + 1) % (int)(sizeof orders / sizeof *orders);
    else if (key == KEY_UP || key == 'k')
        screen->scroll--;
    else if (key == KEY_DOWN || key == 'j')
        screen->scroll++;
    else if (key == KEY_PAGE_UP)
        screen->scroll -= body_lines();
    else if (key == KEY_PAGE_DOWN || key == ' ')
        screen->scroll += body_lines();
    else if (key == KEY_HOME)
        screen->scroll = 0;
    else if (key == KEY_END)
        screen->scroll = INT_MAX / 2;
    return key != 'q' && key != 'Q';
}
