/* A cron line, and the times at which it fires. No state. */
#ifndef DATABASE_CRON_H
#define DATABASE_CRON_H

#include "time_zone.h"

enum cron_field { CRON_MINUTE, CRON_HOUR, CRON_DAY, CRON_MONTH, CRON_WEEKDAY, CRON_FIELD_COUNT };

enum { CRON_TEXT_SIZE = 512 };

struct cron {
    uint64_t values[CRON_FIELD_COUNT];  /* Bit n stands for the value n. Sunday is 0. */
    bool is_wildcard[CRON_FIELD_COUNT]; /* The field starts with * or ?. */
    char text[CRON_TEXT_SIZE];          /* The five fields, in lower case with single blanks. */
};

/* Refuses a line that never fires too. */
bool cron_parse(const char *line, struct cron *cron, warren_error *error);

static inline bool cron_has(const struct cron *cron, enum cron_field field, int value) {
    return cron->values[field] >> value & 1;
}

/* Whether a day needs only one of its two fields to match. */
static inline bool cron_takes_either_day(const struct cron *cron) {
    return !cron->is_wildcard[CRON_DAY] && !cron->is_wildcard[CRON_WEEKDAY];
}

/* The first time later than `after` at which the line fires, both in seconds since the epoch. */
int64_t cron_next(const struct cron *cron, struct time_zone *zone, int64_t after);

#endif
