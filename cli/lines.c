/*
 * Splits standard input into lines. Unlike getline, it limits a line's length and calls back before
 * it blocks. Main thread.
 */
#include "lines.h"

#include "body.h"
#include "report.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A line of LINE_CAPACITY is over the limit even without a byte order mark and CRLF. */
enum { LINE_CAPACITY = MAX_BODY_SIZE + 8, READ_SIZE = 64 << 10 };

static bool fail(struct lines *lines) {
    lines->has_failed = true;
    return complain("cannot read standard input: %s", strerror(errno));
}

/* Moves the partial line to the front first, so that short lines touch few pages of the buffer. */
static bool read_more(struct lines *lines) {
    if (!lines->wait(lines->state))
        return false;
    lines->end -= lines->start;
    if (lines->start)
        memmove(lines->buffer, lines->buffer + lines->start, lines->end);
    lines->start = 0;
    const ssize_t count =
        TEMP_FAILURE_RETRY(read(STDIN_FILENO, lines->buffer + lines->end, READ_SIZE));
    if (count < 0)
        return fail(lines);
    lines->end += (size_t)count;
    lines->has_ended = count == 0 || lines->end >= LINE_CAPACITY + READ_SIZE;
    return true;
}

static bool cut_line(struct lines *lines) {
    size_t length = 0;
    const char *line_feed = NULL;
    while (!(line_feed = memchr(lines->buffer + lines->start + length, '\n',
                                lines->end - lines->start - length))) {
        length = lines->end - lines->start;
        if (lines->has_ended)
            break;
        if (!read_more(lines))
            return false;
    }
    lines->line = lines->buffer + lines->start;
    lines->length = line_feed ? (size_t)(line_feed - lines->line) : length;
    lines->start += lines->length + (line_feed != NULL);
    return line_feed || lines->length;
}

bool lines_next(struct lines *lines) {
    if (!lines->buffer && !(lines->buffer = malloc(LINE_CAPACITY + 2 * READ_SIZE)))
        return fail(lines);
    while (cut_line(lines)) {
        lines->number++;
        const size_t bom_size = body_bom_size(lines->line, lines->length);
        lines->line += bom_size;
        lines->length -= bom_size;
        if (lines->length && lines->line[lines->length - 1] == '\r')
            lines->length--;
        lines->line[lines->length] = '\0';
        if (lines->length > MAX_BODY_SIZE || strspn(lines->line, " \t\r") < lines->length)
            return true;
    }
    return false;
}

void lines_close(struct lines *lines) {
    free(lines->buffer);
}
