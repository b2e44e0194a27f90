/* google.protobuf.Timestamp and Duration in the JSON mapping. See walk.h for threads. */
#include "json.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

/* The fields of both types, by index. */
enum { SECONDS, NANOS };

enum { NS_PER_SECOND = 1000000000, NS_DIGITS = 9, DECIMAL = 10, SECONDS_DIGITS = 12 };
enum { HOURS_PER_DAY = 24, MINUTES_PER_HOUR = 60, SECONDS_PER_MINUTE = 60, TM_FIRST_YEAR = 1900 };

#define FIRST_TIMESTAMP INT64_C(-62135596800) /* The start of the year 1. */
#define LAST_TIMESTAMP INT64_C(253402300799)  /* The end of the year 9999. */
#define LONGEST_DURATION INT64_C(315576000000)

struct time_value {
    int64_t seconds;
    int64_t nanos;
};

static struct time_value load(message_type *type, const void *message) {
    return (struct time_value){*(const int64_t *)field_member(field_at(type, SECONDS), message),
                               *(const int32_t *)field_member(field_at(type, NANOS), message)};
}

static bool store(message_type *type, void *message, struct time_value time) {
    *(int64_t *)field_member(field_at(type, SECONDS), message) = time.seconds;
    *(int32_t *)field_member(field_at(type, NANOS), message) = (int32_t)time.nanos;
    return true;
}

static bool is_timestamp(struct time_value time) {
    return time.seconds >= FIRST_TIMESTAMP && time.seconds <= LAST_TIMESTAMP && time.nanos >= 0 &&
           time.nanos < NS_PER_SECOND;
}

static bool is_duration(struct time_value time) {
    return time.seconds >= -LONGEST_DURATION && time.seconds <= LONGEST_DURATION &&
           llabs(time.nanos) < NS_PER_SECOND && !(time.seconds > 0 && time.nanos < 0) &&
           !(time.seconds < 0 && time.nanos > 0);
}

/* ---- Reading. Each function moves `*text` past what it has taken. ---- */

static bool take_one_of(const char **text, const char *characters) {
    const bool is_there = **text && strchr(characters, **text);
    *text += is_there;
    return is_there;
}

/* Takes up to `most` digits, and returns how many. */
static int take_digits(const char **text, int most, int64_t *number) {
    int count = 0;
    for (*number = 0; count < most && isdigit((unsigned char)**text); count++)
        *number = *number * DECIMAL + *(*text)++ - '0';
    return count;
}

/* Takes one of `separators` unless that is NULL, and then exactly `digits` digits. */
static bool take_part(const char **text, const char *separators, int digits, int *part) {
    int64_t number = 0;
    const bool is_taken = (!separators || take_one_of(text, separators)) &&
                          take_digits(text, digits, &number) == digits;
    *part = (int)number;
    return is_taken;
}

static bool take_fraction(const char **text, int64_t *nanos) {
    if (!take_one_of(text, "."))
        return true;
    const int digits = take_digits(text, NS_DIGITS, nanos);
    for (int missing = NS_DIGITS - digits; missing > 0; missing--)
        *nanos *= DECIMAL;
    return digits > 0;
}

static bool take_date_and_time(const char **text, int64_t *seconds) {
    struct tm given = {0};
    if (!take_part(text, NULL, 4, &given.tm_year) || !take_part(text, "-", 2, &given.tm_mon) ||
        !take_part(text, "-", 2, &given.tm_mday) || !take_part(text, "Tt ", 2, &given.tm_hour) ||
        !take_part(text, ":", 2, &given.tm_min) || !take_part(text, ":", 2, &given.tm_sec))
        return false;
    given.tm_year -= TM_FIRST_YEAR;
    given.tm_mon--;
    struct tm normal = given;
    *seconds = timegm(&normal);
    return normal.tm_mon == given.tm_mon && normal.tm_mday == given.tm_mday &&
           normal.tm_min == given.tm_min && normal.tm_sec == given.tm_sec;
}

/* Takes "Z" or an offset such as "+01:00", and changes `*seconds` to UTC. */
static bool take_zone(const char **text, int64_t *seconds) {
    const int64_t sign = **text == '-' ? -1 : 1;
    int hours = 0;
    int minutes = 0;
    if (!take_one_of(text, "Zz") &&
        !(take_part(text, "+-", 2, &hours) && take_part(text, ":", 2, &minutes)))
        return false;
    *seconds -= sign * (hours * MINUTES_PER_HOUR + minutes) * SECONDS_PER_MINUTE;
    return hours < HOURS_PER_DAY && minutes < MINUTES_PER_HOUR;
}

static bool is_at_end(const char *text, const json_t *json) {
    return text == json_string_value(json) + json_string_length(json);
}

bool json_read_timestamp(struct walk *walk, message_type *type, void *message, const json_t *json) {
    const char *text = json_text_of(json);
    struct time_value time = {0};
    return text && take_date_and_time(&text, &time.seconds) && take_fraction(&text, &time.nanos) &&
                   take_zone(&text, &time.seconds) && is_at_end(text, json) && is_timestamp(time)
               ? store(type, message, time)
               : json_refuse(walk, "a time such as \"2030-01-31T10:00:00Z\"", json);
}

bool json_read_duration(struct walk *walk, message_type *type, void *message, const json_t *json) {
    const char *text = json_text_of(json);
    const int64_t sign = text && take_one_of(&text, "-") ? -1 : 1;
    struct time_value time = {0};
    return text && take_digits(&text, SECONDS_DIGITS, &time.seconds) &&
                   take_fraction(&text, &time.nanos) && take_one_of(&text, "s") &&
                   is_at_end(text, json) && is_duration(time)
               ? store(type, message, (struct time_value){sign * time.seconds, sign * time.nanos})
               : json_refuse(walk, "a duration such as \"1.5s\"", json);
}

/* ---- Writing ---- */

enum { FRACTION_SIZE = sizeof ".123456789", DIGITS_IN_GROUP = 3, GROUP = 1000 };

/* It has 0, 3, 6 or 9 digits. */
static const char *format_fraction(char text[FRACTION_SIZE], int64_t nanos) {
    int digits = NS_DIGITS;
    for (; nanos && nanos % GROUP == 0; nanos /= GROUP)
        digits -= DIGITS_IN_GROUP;
    return nanos && snprintf(text, FRACTION_SIZE, ".%0*d", digits, (int)nanos) > 0 ? text : "";
}

static json_t *refuse_range(struct walk *walk, message_type *type, struct time_value time) {
    walk_fail(walk, "is not a valid %s: it has %" PRId64 " seconds and %" PRId64 " nanos",
              type->descriptor->name, time.seconds, time.nanos);
    return NULL;
}

json_t *json_write_timestamp(struct walk *walk, message_type *type, const void *message) {
    const struct time_value time = load(type, message);
    struct tm date;
    char fraction[FRACTION_SIZE];
    if (!is_timestamp(time) || !gmtime_r(&(time_t){time.seconds}, &date))
        return refuse_range(walk, type, time);
    return json_checked(walk, json_sprintf("%04d-%02d-%02dT%02d:%02d:%02d%sZ",
                                           date.tm_year + TM_FIRST_YEAR, date.tm_mon + 1,
                                           date.tm_mday, date.tm_hour, date.tm_min, date.tm_sec,
                                           format_fraction(fraction, time.nanos)));
}

json_t *json_write_duration(struct walk *walk, message_type *type, const void *message) {
    const struct time_value time = load(type, message);
    char fraction[FRACTION_SIZE];
    if (!is_duration(time))
        return refuse_range(walk, type, time);
    return json_checked(
        walk, json_sprintf("%s%lld%ss", time.seconds < 0 || time.nanos < 0 ? "-" : "",
                           llabs(time.seconds), format_fraction(fraction, llabs(time.nanos))));
}
