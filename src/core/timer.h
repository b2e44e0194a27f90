/* Timers, kept in a heap that never allocates. Each heap belongs to one thread. */
#ifndef CORE_TIMER_H
#define CORE_TIMER_H

#include "core/clock.h"

#include <stdbool.h>

/* Embed this in the object that needs a timer. Zero it and fill in `expired`. */
struct timer {
    void (*expired)(struct timer *timer);
    instant due;
    struct timer *child;
    struct timer *sibling;
    struct timer *before; /* The previous sibling, else the parent, else itself; NULL if not set. */
};

struct timer_heap {
    struct timer *earliest;
};

/* Sets the timer, or moves it. NEVER clears it. */
void timer_set(struct timer_heap *timers, struct timer *timer, instant due);

void timer_clear(struct timer_heap *timers, struct timer *timer);

static inline bool timer_is_set(const struct timer *timer) {
    return timer->before != NULL;
}

static inline instant timers_next(const struct timer_heap *timers) {
    return timers->earliest ? timers->earliest->due : NEVER;
}

/* If the earliest timer is due by `now`, clears it, calls its `expired` and returns true. */
bool timers_expire_next(struct timer_heap *timers, instant now);

#endif
