/* Checks a schedule's interval or cron line, and finds its slots. Any thread. */
#include "timetable.h"

#include "clock.h"
#include "errors.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DECIMAL = 10, MOST_INTERVAL_DAYS = 366, MS_PER_DAY = 24 * 60 * 60 * MS_PER_SECOND };

static bool check_text(struct timetable *timetable, int size, warren_error *error) {
    if (size >= 0)
        return true;
    timetable->text = NULL;
    return fail_no_memory(error);
}

static bool init_interval(struct timetable *timetable, const warren_schedule_options *options,
                          warren_error *error) {
    if (options->time_zone)
        return fail(error, INVALID_ARGUMENT, "time_zone goes with cron, not with every_ms");
    if (options->every_ms > (uint64_t)MOST_INTERVAL_DAYS * MS_PER_DAY)
        return fail(error, TOO_LARGE, "every_ms can be %d days at most", MOST_INTERVAL_DAYS);
    timetable->every_ms = (int64_t)options->every_ms;
    return check_text(
        timetable, asprintf(&timetable->text, "every %" PRId64 " ms", timetable->every_ms), error);
}

static bool init_cron(struct timetable *timetable, const warren_schedule_options *options,
                      warren_error *error) {
    const char *zone = options->time_zone ? options->time_zone : "UTC";
    /* UTC works on a system that has no tzdata. */
    return cron_parse(options->cron, &timetable->cron, error) &&
           (strcmp(zone, "UTC") == 0 || (timetable->zone = time_zone_load(zone, error))) &&
           check_text(timetable, asprintf(&timetable->text, "%s %s", timetable->cron.text, zone),
                      error);
}

bool timetable_init(struct timetable *timetable, const warren_schedule_options *options,
                    warren_error *error) {
    *timetable = (struct timetable){0};
    if (!options->every_ms == !options->cron)
        return fail(error, INVALID_ARGUMENT, "a schedule needs one of every_ms and cron%s",
                    options->cron ? ", not both" : "");
    return (options->cron ? init_cron : init_interval)(timetable, options, error);
}

bool timetable_parse(struct timetable *timetable, const char *text) {
    static const char interval[] = "every ";
    warren_schedule_options options = {0};
    const char *last_blank = strrchr(text, ' ');
    char *line = NULL;
    if (strncmp(text, interval, strlen(interval)) == 0) {
        options.every_ms = strtoull(text + strlen(interval), NULL, DECIMAL);
    } else if (last_blank) {
        line = strndup(text, (size_t)(last_blank - text));
        options.cron = line;
        options.time_zone = last_blank + 1;
    }
    const bool is_parsed = timetable_init(timetable, &options, NULL);
    free(line);
    return is_parsed;
}

void timetable_destroy(struct timetable *timetable) {
    time_zone_free(timetable->zone);
    free(timetable->text);
}

int64_t timetable_next(const struct timetable *timetable, int64_t after_ms) {
    if (timetable->every_ms)
        return (after_ms / timetable->every_ms + 1) * timetable->every_ms;
    return cron_next(&timetable->cron, timetable->zone, after_ms / MS_PER_SECOND) * MS_PER_SECOND;
}

/* It bisects, since years of slots may lie between the two. */
int64_t timetable_latest(const struct timetable *timetable, int64_t slot_ms, int64_t until_ms) {
    while (timetable_next(timetable, slot_ms) <= until_ms) {
        const int64_t middle_ms = slot_ms + (until_ms - slot_ms) / 2;
        const int64_t next_ms = timetable_next(timetable, middle_ms);
        if (next_ms <= until_ms)
            slot_ms = next_ms;
        else
            until_ms = middle_ms;
    }
    return slot_ms;
}
