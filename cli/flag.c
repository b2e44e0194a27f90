/* Parses the values of options. Main thread. */
#include "flag.h"

#include "date.h"
#include "report.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char digits[] = "0123456789";
static const double year_ms = 365 * 86400e3;

bool flag_switch(const struct flag *flag, const char *text) {
    *(bool *)flag->target = true;
    return true;
}

bool flag_text(const struct flag *flag, const char *text) {
    *(const char **)flag->target = text;
    return true;
}

bool flag_number(const struct flag *flag, const char *text) {
    errno = 0;
    const uint64_t number = strtoull(text, NULL, 10);
    const bool is_integer = *text && !text[strspn(text, digits)] && errno == 0;
    if (!is_integer || number < flag->min || number > flag->max)
        return complain("--%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"",
                        flag->name, flag->min, flag->max, text);
    *(uint64_t *)flag->target = number;
    return true;
}

struct unit {
    const char *name;
    double factor;
};

static const struct unit size_units[] = {
    {"", 1},         {"B", 1},        {"KB", 1e3},     {"MB", 1e6},     {"GB", 1e9},
    {"TB", 1e12},    {"K", 0x1p10},   {"M", 0x1p20},   {"G", 0x1p30},   {"T", 0x1p40},
    {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}, {0},
};

static const struct unit duration_units[] = {
    {"ms", 1},     {"", 1e3},     {"s", 1e3},     {"m", 60e3},
    {"min", 60e3}, {"h", 3600e3}, {"d", 86400e3}, {0},
};

static const struct unit age_units[] = {
    {"", 1}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}, {0},
};

/* Parses a number and a unit. Returns their product, or NAN. */
static double amount_of(const char *text, const struct unit *units) {
    char *rest = NULL;
    const double number = strtod(text, &rest);
    while (units->name && strcasecmp(rest + strspn(rest, " "), units->name) != 0)
        units++;
    return rest > text && units->name ? number * units->factor : NAN;
}

/* The result must be from 1 to 2^53, where a double is still exact. */
static bool read_amount(const char *text, const struct unit *units, uint64_t *amount) {
    const double product = amount_of(text, units);
    if (!(product >= 1 && product <= 0x1p53))
        return false;
    *amount = (uint64_t)product;
    return true;
}

bool flag_size(const struct flag *flag, const char *text) {
    return read_amount(text, size_units, flag->target) ||
           complain("--%s takes a size such as 64KiB or 500MB, not \"%s\"", flag->name, text);
}

bool flag_duration(const struct flag *flag, const char *text) {
    uint64_t milliseconds = 0;
    if (!read_amount(text, duration_units, &milliseconds) || milliseconds > INT_MAX)
        return complain("--%s takes a duration such as 250ms, 5s or 2m, from 1ms to 596h, not "
                        "\"%s\"",
                        flag->name, text);
    *(unsigned *)flag->target = (unsigned)milliseconds;
    return true;
}

bool flag_long_duration(const struct flag *flag, const char *text) {
    const double milliseconds = amount_of(text, duration_units);
    if (milliseconds != 0 && !(milliseconds >= 1 && milliseconds <= year_ms))
        return complain("--%s takes a duration such as 500ms, 5s, 2h or 7d, up to 365d, not \"%s\"",
                        flag->name, text);
    *(uint64_t *)flag->target = (uint64_t)llround(milliseconds);
    return true;
}

bool flag_time(const struct flag *flag, const char *text) {
    int64_t *milliseconds = flag->target;
    return (date_read(text, milliseconds) && *milliseconds > 0) ||
           complain("--%s takes a time such as 2030-01-31T09:00:00Z, not \"%s\"", flag->name, text);
}

bool read_age(const char *text, uint64_t *seconds) {
    return read_amount(text, age_units, seconds);
}

bool flag_age(const struct flag *flag, const char *text) {
    return read_age(text, flag->target) ||
           complain("--%s takes an age such as 90s, 12h or 7d, not \"%s\"", flag->name, text);
}

bool flag_pair(const struct flag *flag, const char *text) {
    return pairs_add(flag->target, flag, text);
}

bool pairs_add(struct pairs *pairs, const struct flag *flag, const char *text) {
    const size_t length = strcspn(text, "=");
    if (length == 0 || !text[length])
        return complain("--%s takes %s", flag->name, flag->value);
    if (length > WARREN_NAME_MAX)
        return complain("the name in --%s is over %d bytes", flag->name, WARREN_NAME_MAX);
    if (pairs->count == MAX_PAIRS)
        return complain("--%s is given over %d times", flag->name, MAX_PAIRS);
    struct pair *pair = &pairs->items[pairs->count++];
    memcpy(pair->name, text, length);
    pair->name[length] = '\0';
    pair->value = text + length + 1;
    return true;
}
