/* Parses --from, the position at which to start reading a stream. Main thread. */
#include "stream_flags.h"

#include "report.h"

#include <string.h>
#include <time.h>

/* The date is in local time unless it has a zone. */
static bool read_date(const char *text, int64_t *seconds) {
    static const char *const formats[] = {"%F", "%FT%R", "%FT%T", "%F %R", "%F %T"};
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        struct tm date = {.tm_isdst = -1};
        const char *rest = strptime(text, formats[i], &date);
        if (rest && !*rest) {
            *seconds = mktime(&date);
            return true;
        }
        if (rest && (rest = strptime(rest, "%z", &date)) && !*rest) {
            const long east = date.tm_gmtoff;
            *seconds = timegm(&date) - east;
            return true;
        }
    }
    return false;
}

static bool read_time(const char *text, int64_t *seconds) {
    uint64_t age = 0;
    if (read_age(text, &age))
        *seconds = time(NULL) - (int64_t)age;
    else if (!read_date(text, seconds))
        return false;
    *seconds = *seconds < 0 ? 0 : *seconds;
    return true;
}

bool flag_start(const struct flag *flag, const char *text) {
    static const char *const names[] = {
        [WARREN_FROM_FIRST] = "first", [WARREN_FROM_LAST] = "last", [WARREN_FROM_NEXT] = "next"};
    warren_stream_subscriber_options *options = flag->target;
    options->offset = options->time_seconds = 0;
    for (options->from = WARREN_FROM_FIRST; options->from <= WARREN_FROM_NEXT; options->from++)
        if (strcasecmp(text, names[options->from]) == 0)
            return true;
    /* Treat any bare number as an offset, so that "1.5" is an error and not an age. */
    if (*text && !text[strspn(text, "0123456789.")]) {
        options->from = WARREN_FROM_OFFSET;
        return flag_number(&(struct flag){flag->name, .target = &options->offset, .max = INT64_MAX},
                           text);
    }
    options->from = WARREN_FROM_TIME;
    return read_time(text, &options->time_seconds) ||
           complain("--%s takes first, last, next, an offset, an age such as 10m, or a time such "
                    "as 2030-01-31T09:00:00Z, not \"%s\"",
                    flag->name, text);
}
