/* Finds when a cron line fires next. A local time is counted in seconds, as if it were UTC. No
 * state.
 *
 * The rule for changes of the clocks is Vixie cron's. A line whose minute or hour is a wildcard
 * fires whenever the clock shows a time that matches. Any other line fires when the clock first
 * reaches or passes such a time. */
#include "cron.h"

#include <sys/param.h>

enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR };

struct date {
    int month;
    int day;
    int weekday;
};

/* gmtime_r is no use here: it reads TZ, and counts leap seconds if that zone does. This counts
 * years from March, so that a leap day comes last. */
static struct date date_of(int64_t local) {
    enum { DAYS_TO_EPOCH = 719468, THURSDAY = 4, WEEK = 7, MARCH = 3, MONTHS = 12 };
    enum { YEAR = 365, FOUR_YEARS = 4 * YEAR + 1, CENTURY = 25 * FOUR_YEARS - 1 };
    static const int lengths[MONTHS] = {31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31, 29};
    int64_t days = (local / DAY + DAYS_TO_EPOCH) % (4 * CENTURY + 1);
    days -= MIN(days / CENTURY, 3) * CENTURY;
    days %= FOUR_YEARS;
    days -= MIN(days / YEAR, 3) * YEAR;
    int month = 0;
    while (month < MONTHS - 1 && days >= lengths[month])
        days -= lengths[month++];
    return (struct date){(month + MARCH - 1) % MONTHS + 1, (int)days + 1,
                         (int)((local / DAY + THURSDAY) % WEEK)};
}

static bool has_date(const struct cron *cron, struct date date) {
    const bool has_day = cron_has(cron, CRON_DAY, date.day);
    const bool has_weekday = cron_has(cron, CRON_WEEKDAY, date.weekday);
    return cron_has(cron, CRON_MONTH, date.month) &&
           (cron_takes_either_day(cron) ? has_day || has_weekday : has_day && has_weekday);
}

static int64_t next_multiple(int64_t time, int64_t unit) {
    return (time / unit + 1) * unit;
}

/* The first local time later than `after` that matches. cron_parse ensures that there is one. */
static int64_t next_match(const struct cron *cron, int64_t after) {
    int64_t local = next_multiple(MAX(after, 0), MINUTE);
    for (;;) {
        if (!has_date(cron, date_of(local)))
            local = next_multiple(local, DAY);
        else if (!cron_has(cron, CRON_HOUR, (int)(local % DAY / HOUR)))
            local = next_multiple(local, HOUR);
        else if (!cron_has(cron, CRON_MINUTE, (int)(local % HOUR / MINUTE)))
            local += MINUTE;
        else
            return local;
    }
}

/* The latest local time that the clock has shown by `time`. No change sets it back over a day. */
static int64_t latest_shown(struct time_zone *zone, int64_t time) {
    int64_t latest = time + time_zone_offset(zone, time);
    for (int64_t change = time - DAY; time_zone_find_change(zone, change, time, &change);) {
        const int64_t before_change = change - 1 + time_zone_offset(zone, change - 1);
        latest = MAX(latest, before_change);
    }
    return latest;
}

int64_t cron_next(const struct cron *cron, struct time_zone *zone, int64_t after) {
    const bool is_fixed = !cron->is_wildcard[CRON_MINUTE] && !cron->is_wildcard[CRON_HOUR];
    const int64_t fixed_match = is_fixed ? next_match(cron, latest_shown(zone, after)) : 0;
    /* Each round assumes that the offset at `start` lasts, and starts again where it does not. */
    for (int64_t start = after + 1;;) {
        const int64_t offset = time_zone_offset(zone, start);
        const int64_t match = is_fixed ? fixed_match : next_match(cron, start - 1 + offset);
        const int64_t time = MAX(start, match - offset);
        if (!time_zone_find_change(zone, start, time, &start))
            return time;
    }
}
