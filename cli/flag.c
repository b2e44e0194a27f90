/* Reads the values of options. Main thread. */
#include "flag.h"

#include "report.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static const char digits[] = "0123456789";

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
    const bool is_whole = *text && !text[strspn(text, digits)] && errno == 0;
    if (!is_whole || number < flag->least || number > flag->most)
        return complain("--%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"",
                        flag->name, flag->least, flag->most, text);
    *(uint64_t *)flag->target = number;
    return true;
}

static double milliseconds_in(const char *unit) {
    static const struct {
        const char *name;
        double milliseconds;
    } units[] = {{"ms", 1}, {"", 1e3}, {"s", 1e3}, {"m", 60e3}, {"min", 60e3}, {"h", 3600e3}};
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        if (strcasecmp(unit, units[i].name) == 0)
            return units[i].milliseconds;
    return 0;
}

bool flag_duration(const struct flag *flag, const char *text) {
    char *unit = NULL;
    const double amount = strtod(text, &unit);
    const double milliseconds = amount * milliseconds_in(unit + strspn(unit, " "));
    if (!(milliseconds >= 1 && milliseconds <= INT_MAX))
        return complain("--%s takes a duration such as 250ms, 5s or 2m, from 1ms to 596h, not "
                        "\"%s\"",
                        flag->name, text);
    *(unsigned *)flag->target = (unsigned)milliseconds;
    return true;
}

bool flag_pair(const struct flag *flag, const char *text) {
    struct pairs *pairs = flag->target;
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
