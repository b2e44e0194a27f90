/* Parses a date and a time as ISO 8601 writes them. No state. */
#include "date.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

enum { MS_PER_SECOND = 1000, DECIMAL = 10 };

/* Reads ".250", if that comes next. It rounds up, so that a send is never early. */
static const char *read_fraction(const char *text, int64_t *milliseconds) {
    *milliseconds = 0;
    if ((*text != '.' && *text != ',') || !isdigit((unsigned char)text[1]))
        return text;
    text++;
    for (int64_t unit = MS_PER_SECOND / DECIMAL; unit && isdigit((unsigned char)*text);
         unit /= DECIMAL)
        *milliseconds += (*text++ - '0') * unit;
    const size_t finer_digits = strspn(text, "0123456789");
    *milliseconds += strspn(text, "0") < finer_digits;
    return text + finer_digits;
}

static bool read_in_format(const char *text, const char *format, int64_t *milliseconds) {
    struct tm date = {.tm_isdst = -1};
    int64_t fraction = 0;
    const char *rest = strptime(text, format, &date);
    if (rest && strstr(format, "%T"))
        rest = read_fraction(rest, &fraction);
    const bool has_zone = rest && *rest;
    if (has_zone)
        rest = strptime(rest, "%z", &date);
    if (!rest || *rest)
        return false;
    const int day = date.tm_mday;
    const long east = date.tm_gmtoff;
    const int64_t seconds = has_zone ? timegm(&date) - east : mktime(&date);
    *milliseconds = seconds * MS_PER_SECOND + fraction;
    return date.tm_mday == day; /* Both functions turn February 30 into a day in March. */
}

bool date_read(const char *text, int64_t *milliseconds) {
    static const char *const formats[] = {"%F", "%FT%R", "%FT%T", "%F %R", "%F %T"};
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (read_in_format(text, formats[i], milliseconds))
            return true;
    return false;
}
