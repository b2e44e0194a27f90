/* Drives libedit, which draws on standard error so that standard output can go to a file. Main
 * thread. */
#include "editor.h"

#include <histedit.h>
#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

enum { HISTORY_LINES = 1000, DEFAULT_COLUMNS = 80 };

static char prompt[] = "warren> ";

static EditLine *editor;
static History *line_history;
static char history_path[PATH_MAX];
static lines_wait *wait_for_key;
static char *line;
static enum { IDLE, SHOWN, HIDDEN, ABANDONED } state;

static char *get_prompt(EditLine *unused) {
    return prompt;
}

/* libedit's read callback: returns 1 for a character, 0 at end of file, -1 if interrupted. */
static int read_character(EditLine *unused, wchar_t *character) {
    mbstate_t partial = {0};
    for (char byte = 0; state != ABANDONED && wait_for_key(NULL);) {
        if (read(STDIN_FILENO, &byte, 1) != 1)
            return 0;
        const size_t result = mbrtowc(character, &byte, 1, &partial);
        if (result <= 1)
            return 1;
        if (result == (size_t)-1)
            partial = (mbstate_t){0};
    }
    state = ABANDONED;
    return -1;
}

static void load_history(void) {
    HistEvent event;
    history(line_history, &event, H_SETSIZE, HISTORY_LINES);
    history(line_history, &event, H_SETUNIQUE, 1);
    const char *home = getenv("HOME");
    if (home)
        snprintf(history_path, sizeof history_path, "%s/.warren_history", home);
    history(line_history, &event, H_LOAD, history_path);
}

bool editor_open(lines_wait *await_key) {
    setlocale(LC_CTYPE, "C.UTF-8"); /* Topics and JSON are UTF-8, whatever the user's locale. */
    wait_for_key = await_key;
    if (!(line_history = history_init()) || !(editor = el_init("warren", stdin, stderr, stderr)))
        return false;
    load_history();
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_set(editor, EL_BIND, "\033[3~", "ed-delete-next-char", NULL);
    el_set(editor, EL_PROMPT, get_prompt);
    el_set(editor, EL_HIST, history, line_history);
    el_set(editor, EL_GETCFN, read_character);
    el_source(editor, NULL);
    return true;
}

void editor_close(void) {
    if (editor)
        el_end(editor);
    if (line_history)
        history_end(line_history);
    free(line);
}

static void add_to_history(const char *text) {
    HistEvent event;
    if (text[0] && text[0] != ' ' && history(line_history, &event, H_ENTER, text) > 0)
        history(line_history, &event, H_SAVE, history_path);
}

char *editor_read(void) {
    int size = 0;
    state = SHOWN;
    el_set(editor, EL_PREP_TERM, 1); /* Before the prompt, or an early key echoes twice. */
    const char *typed = el_gets(editor, &size);
    const bool is_abandoned = state == ABANDONED;
    state = IDLE;
    if (!typed)
        fputc('\n', stderr);
    if (is_abandoned)
        typed = "";
    free(line);
    line = typed ? strndup(typed, strcspn(typed, "\r\n")) : NULL;
    if (line)
        add_to_history(line);
    return line;
}

/* How many rows below the prompt the cursor is, when the line wraps. */
static int rows_below_prompt(void) {
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    const int columns = window.ws_col ? window.ws_col : DEFAULT_COLUMNS;
    const LineInfoW *typed = el_wline(editor);
    int rows = 0;
    int column = (int)strlen(prompt);
    for (const wchar_t *at = typed->buffer; at < typed->cursor; at++) {
        const int width = wcwidth(*at) < 0 ? (int)strlen("^X") : wcwidth(*at);
        column += width;
        if (column >= columns || *at == L'\n') {
            rows++;
            column = column > columns ? width : 0;
        }
    }
    return rows;
}

void editor_hide(void) {
    if (state != SHOWN)
        return;
    const int rows = rows_below_prompt();
    if (rows)
        fprintf(stderr, "\033[%dA", rows);
    fputs("\r\033[J", stderr);
    state = HIDDEN;
}

void editor_show(void) {
    if (state != HIDDEN)
        return;
    el_set(editor, EL_REFRESH);
    state = SHOWN;
}

void editor_regain_terminal(bool was_suspended) {
    if (state != SHOWN)
        return;
    if (was_suspended) {
        el_set(editor, EL_PREP_TERM, 0);
        el_set(editor, EL_PREP_TERM, 1);
        state = HIDDEN;
    }
    editor_hide();
    el_resize(editor);
}
