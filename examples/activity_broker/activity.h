/* An activity is one parsed line from an event source. No state. */
#ifndef ACTIVITY_ACTIVITY_H
#define ACTIVITY_ACTIVITY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* In bytes. A line's length includes its line end. */
enum { MAX_LINE = 1024, MAX_USER_ID = 64 };

enum activity_kind {
    ACTIVITY_FOLLOW = 'F',
    ACTIVITY_UNFOLLOW = 'U',
    ACTIVITY_BROADCAST = 'B',
    ACTIVITY_PRIVATE = 'P',
    ACTIVITY_STATUS = 'S',
};

struct activity {
    int64_t number;
    enum activity_kind kind;
    char from[MAX_USER_ID + 1];
    char to[MAX_USER_ID + 1];
};

/* Returns what is wrong with the line, or NULL. `number` is set whenever the line starts with one,
 * and is 0 otherwise. */
const char *activity_parse(const char *line, size_t size, struct activity *activity);

/* Copies a user id without the white space around it. Returns false if it is not valid. */
bool user_id_parse(const char *text, size_t size, char id[MAX_USER_ID + 1]);

#endif
