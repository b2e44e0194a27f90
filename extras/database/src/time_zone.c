/* Time zones through GLib, which reads the system's tzdata. ICU has a copy of its own, which
 * distributions leave years out of date. Any thread. */
#include "time_zone.h"

#include "errors.h"

#include <glib.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NAME_CHARACTERS CAPITALS "abcdefghijklmnopqrstuvwxyz0123456789/_+-"

/* The folder's other files, such as "localtime" and "zone.tab", fail this test. */
static bool looks_like_a_zone(const char *name) {
    return strspn(name, CAPITALS) > 0 && !name[strspn(name, NAME_CHARACTERS)];
}

struct time_zone *time_zone_load(const char *name, warren_error *error) {
    const char *folder = getenv("TZDIR");
    folder = folder && *folder == '/' ? folder : "/usr/share/zoneinfo";
    /* GLib gets a path, or it would take "UTC+2" for a POSIX rule, which is two hours west. */
    char path[PATH_MAX];
    const bool fits = snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path;
    GTimeZone *zone = fits && looks_like_a_zone(name) ? g_time_zone_new_identifier(path) : NULL;
    if (!zone)
        fail(error, INVALID_ARGUMENT,
             "the time zone \"%.100s\" is not in %s; give an IANA name such as \"Europe/Oslo\", "
             "and check that tzdata is installed",
             name, folder);
    return (struct time_zone *)zone;
}

void time_zone_free(struct time_zone *zone) {
    if (zone)
        g_time_zone_unref((GTimeZone *)zone);
}

/* GLib numbers the periods between changes in order. */
static int period_at(struct time_zone *zone, int64_t time) {
    return g_time_zone_find_interval((GTimeZone *)zone, G_TIME_TYPE_UNIVERSAL, time);
}

int64_t time_zone_offset(struct time_zone *zone, int64_t time) {
    return zone ? g_time_zone_get_offset((GTimeZone *)zone, period_at(zone, time)) : 0;
}

bool time_zone_find_change(struct time_zone *zone, int64_t after, int64_t until, int64_t *change) {
    if (!zone)
        return false;
    const int period = period_at(zone, after);
    if (period_at(zone, until) == period)
        return false;
    while (until - after > 1) {
        const int64_t middle = after + (until - after) / 2;
        if (period_at(zone, middle) == period)
            after = middle;
        else
            until = middle;
    }
    *change = until;
    return true;
}
