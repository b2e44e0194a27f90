/* Things that are due at an instant, in a heap that never allocates. It belongs to one thread. */
#ifndef CORE_ALARM_H
#define CORE_ALARM_H

#include "core/clock.h"

#include <stdbool.h>

/* Embedded in whatever it is about. Zero it and fill in `ring`. */
struct alarm {
    void (*ring)(struct alarm *alarm);
    instant due;
    struct alarm *child;
    struct alarm *sibling;
    struct alarm *before; /* The previous sibling, else the parent, else itself; NULL if not set. */
};

struct alarms {
    struct alarm *earliest;
};

/* Sets the alarm, or moves it. NEVER clears it. */
void alarm_set(struct alarms *alarms, struct alarm *alarm, instant due);

void alarm_clear(struct alarms *alarms, struct alarm *alarm);

static inline bool alarm_is_set(const struct alarm *alarm) {
    return alarm->before != NULL;
}

static inline instant alarms_next(const struct alarms *alarms) {
    return alarms->earliest ? alarms->earliest->due : NEVER;
}

/* Clears and rings the earliest alarm if it is due by `now`. */
bool alarms_ring_next(struct alarms *alarms, instant now);

#endif
