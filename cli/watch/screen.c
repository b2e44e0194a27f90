/* The page of `warren top` on a terminal. Main thread. */
#include "screen.h"

#include "figures.h"
#include "terminal.h"
#include "view.h"

#include <limits.h>

/* The summary, a line for trouble and the headings stay where they are, as does the foot. */
enum { HEAD_LINES = 3, FOOT_LINES = 1 };

static const struct {
    const char *hint;
    enum figure_kind kind;
} orders[] = {
    {"sorted by name", FIGURE_KINDS}, {"sorted by calls", RATE},
    {"sorted by errors", ERRORS},     {"sorted by p99", P99},
    {"sorted by backlog", BACKLOG},   {"sorted by busy", SATURATION},
};

static int body_lines(void) {
    const int lines = terminal_size().lines - HEAD_LINES - FOOT_LINES;
    return lines > 1 ? lines : 1;
}

static struct pen pen_on(FILE *out) {
    const char *no_colour = getenv("NO_COLOR");
    return (struct pen){out, terminal_size().columns, !no_colour || !*no_colour};
}

static void write_page(struct pen *pen, const struct screen *screen) {
    const struct board *board = screen->board;
    view_summary(pen, board, screen->space);
    if (screen->trouble.kind != WARREN_OK)
        pen_printf(pen, RED, "Not up to date: %s", screen->trouble.message);
    pen_end_line(pen);
    view_services(pen, board, true);
    if (!board->services)
        pen_write(pen, DIM, board->surveys ? "No service answers in this space." : "Asking…");
    pen_end_line(pen);
    view_processes(pen, board);
}

/* Whole, or not at all. */
static void put_hint(struct pen *pen, const char *key, const char *meaning) {
    enum { HINT_GAP = 3 };
    if (text_width(key) + text_width(" ") + text_width(meaning) > pen_room(pen))
        return;
    pen_write(pen, BOLD, key);
    pen_printf(pen, DIM, " %s", meaning);
    pen_skip(pen, HINT_GAP);
}

static void draw_foot(const struct screen *screen, int line, int below) {
    struct pen pen = pen_on(stdout);
    terminal_put_line(line, "");
    put_hint(&pen, "q", "quit");
    put_hint(&pen, "s", orders[screen->order].hint);
    if (screen->scroll || below)
        put_hint(&pen, "↑↓", "scroll");
    if (below)
        put_hint(&pen, figure_of_count(below).text, "more");
}

static int count_lines(const char *text) {
    int count = 0;
    for (; (text = strchr(text, '\n')); text++)
        count++;
    return count;
}

static void draw_page(struct screen *screen, const char *page) {
    const int lines = terminal_size().lines;
    const int beyond = count_lines(page) - HEAD_LINES - body_lines();
    screen->scroll = screen->scroll > beyond ? beyond : screen->scroll;
    screen->scroll = screen->scroll < 0 ? 0 : screen->scroll;
    for (int line = 0; line < lines; line++) {
        for (int i = 0; line == HEAD_LINES && i < screen->scroll; i++)
            page = strchr(page, '\n') + 1;
        page = terminal_put_line(line, page);
    }
    if (lines > HEAD_LINES + FOOT_LINES)
        draw_foot(screen, lines - 1, beyond > 0 ? beyond - screen->scroll : 0);
}

void screen_draw(struct screen *screen) {
    char *page = NULL;
    size_t size = 0;
    struct pen pen = pen_on(open_memstream(&page, &size));
    if (!pen.out)
        return;
    board_sort(screen->board, orders[screen->order].kind);
    write_page(&pen, screen);
    if (fclose(pen.out) == 0 && page)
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
