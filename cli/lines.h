/* Reads standard input line by line, with a limit on a line's length. Main thread. */
#ifndef CLI_LINES_H
#define CLI_LINES_H

#include <warren/api.h>

/* Called before each read, which may block. False ends the input and drops any partial line. */
typedef bool lines_wait(void *state);

struct lines {
    lines_wait *wait;
    void *state;
    /*
     * Zero-terminated, without a byte order mark, LF or CRLF. A line over MAX_BODY_SIZE may be
     * truncated, but is still over it, so the caller can tell.
     */
    char *line;
    size_t length;
    uint64_t number; /* Counts from 1, and includes blank lines. */
    bool has_failed; /* The error has been printed. */

    char *buffer;
    size_t start, end;
    bool has_ended;
};

/* Moves to the next line that is not blank. Returns false at the end of the input. */
bool lines_next(struct lines *lines);

void lines_close(struct lines *lines);

#endif
