/* The system's time zones, without the process-wide TZ. Times are seconds since the epoch. A zone
 * never changes, so any thread may use it. NULL is UTC. */
#ifndef DATABASE_TIME_ZONE_H
#define DATABASE_TIME_ZONE_H

#include <warren/error.h>

struct time_zone;

/* Returns a new zone. Refuses anything but the IANA name of a zone that is installed. */
struct time_zone *time_zone_load(const char *name, warren_error *error);
void time_zone_free(struct time_zone *zone);

/* Local time less UTC, in seconds. */
int64_t time_zone_offset(struct time_zone *zone, int64_t time);

/* Finds the first change of the clocks that is later than `after` and no later than `until`.
 * `change` gets the first second of the new offset, which may equal the old one. */
bool time_zone_find_change(struct time_zone *zone, int64_t after, int64_t until, int64_t *change);

#endif
