/* Full-screen terminal mode and key decoding. Main thread. */
#include "terminal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

/* ENTER selects the alternate screen, hides the cursor and disables wrapping. LEAVE undoes it. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"

enum { DEFAULT_COLUMNS = 80, DEFAULT_LINES = 24 };

static struct termios saved_mode;
static bool has_keys;

bool terminal_is_drawable(void) {
    const char *kind = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(kind && strcmp(kind, "dumb") == 0);
}

void terminal_enter(void) {
    has_keys = tcgetattr(STDIN_FILENO, &saved_mode) == 0;
    struct termios raw = saved_mode;
    raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    raw.c_cc[VMIN] = 1;
    raw.c_cc[VTIME] = 0;
    if (has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    fputs(ENTER, stdout);
}

void terminal_leave(void) {
    fputs(LEAVE, stdout);
    fflush(stdout);
    if (has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &saved_mode);
}

struct screen_size terminal_size(void) {
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return (struct screen_size){size.ws_col ? size.ws_col : DEFAULT_COLUMNS,
                                size.ws_row ? size.ws_row : DEFAULT_LINES};
}

const char *terminal_put_line(int number, const char *text) {
    const size_t length = strcspn(text, "\n");
    printf("\033[%d;1H\033[K%.*s", number + 1, (int)length, text);
    return text + length + (text[length] == '\n');
}

int terminal_next_key(const char **typed) {
    static const struct {
        const char *bytes;
        int key;
    } sequences[] = {
        {"\033[A", KEY_UP},
        {"\033OA", KEY_UP},
        {"\033[B", KEY_DOWN},
        {"\033OB", KEY_DOWN},
        {"\033[5~", KEY_PAGE_UP},
        {"\033[6~", KEY_PAGE_DOWN},
        {"\033[H", KEY_HOME},
        {"\033[1~", KEY_HOME},
        {"\033[F", KEY_END},
        {"\033[4~", KEY_END},
        {0},
    };
    for (size_t i = 0; sequences[i].bytes; i++) {
        const size_t length = strlen(sequences[i].bytes);
        if (strncmp(*typed, sequences[i].bytes, length) == 0) {
            *typed += length;
            return sequences[i].key;
        }
    }
    return (unsigned char)*(*typed)++;
}
