/* Parses --from, the position at which to start reading a stream. Main thread. */
#include "stream_flags.h"

#include "date.h"
#include "report.h"

#include <string.h>
#include <time.h>

enum { MS_PER_SECOND = 1000 };

static bool read_time(const char *text, int64_t *seconds) {
    uint64_t age = 0;
    int64_t milliseconds = 0;
    if (read_age(text, &age))
        *seconds = time(NULL) - (int64_t)age;
    else if (date_read(text, &milliseconds))
        *seconds = milliseconds / MS_PER_SECOND;
    else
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
