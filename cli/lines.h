/* Standard input, a line at a time and within a limit. One thread. */
#ifndef CLI_LINES_H
#define CLI_LINES_H

#include <warren/api.h>

/* Runs before each read, which might block. False ends the input, and drops an unfinished line. */
typedef bool lines_wait(void *state);

struct lines {
    lines_wait *wait;
    void *state;
    /* Ends with a zero byte, and has no byte order mark, LF or CRLF. One that is too long to be a
     * body is cut, but stays too long. */
    char *line;
    size_t length;
    uint64_t number; /* From 1, blank lines included. */
    bool has_failed; /* It has said why. */

    char *buffer;
    size_t start, end;
    bool has_ended;
};

/* Moves to the next line that is not blank. False at the end of the input. */
bool lines_next(struct lines *lines);

void lines_close(struct lines *lines);

#endif
