/* Describes a command's options as a table, and parses their values. Main thread. */
#ifndef CLI_FLAG_H
#define CLI_FLAG_H

#include <warren/error.h>

struct flag;

/* Parses `text` into the flag's target. On a bad value it prints an error and returns false. */
typedef bool flag_reader(const struct flag *flag, const char *text);

struct flag {
    const char *name;
    const char *value; /* What the help calls its value, or NULL if it takes none. */
    flag_reader *read;
    void *target;
    const char *help;
    char letter;
    uint64_t min; /* The range for flag_number. */
    uint64_t max;
};

/* The values of an option that may be given many times. */
enum { MAX_PAIRS = 256 };
struct pairs {
    size_t count;
    struct pair {
        char name[WARREN_NAME_MAX + 1];
        const char *value;
    } items[MAX_PAIRS];
};

flag_reader flag_switch;   /* bool */
flag_reader flag_text;     /* const char * */
flag_reader flag_number;   /* uint64_t, from `min` to `max` */
flag_reader flag_duration; /* unsigned milliseconds, from 250ms, 1.5s, 2m, 1h or plain seconds */
flag_reader flag_long_duration; /* uint64_t milliseconds, from 0 to 365d */
flag_reader flag_time; /* int64_t milliseconds since the epoch, from 2030-01-31T09:00:00Z */
flag_reader flag_size; /* uint64_t bytes, from 4096, 64KiB or 1.5GB */
flag_reader flag_age;  /* uint64_t seconds, from 90, 90s, 5m, 12h or 7d */
flag_reader flag_pair; /* struct pairs, from NAME=VALUE */

/* Parses as flag_pair does, into `pairs`. */
bool pairs_add(struct pairs *pairs, const struct flag *flag, const char *text);

/* Parses as flag_age does, but prints no error. */
bool read_age(const char *text, uint64_t *seconds);

#endif
