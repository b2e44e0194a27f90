/* Runs a stage's function on the listener's control thread, soon or at a set time. The function
 * does not run once the listener has stopped, and it may close the listener. */
#ifndef ENDPOINTS_RECEIVE_LISTENER_TIMER_H
#define ENDPOINTS_RECEIVE_LISTENER_TIMER_H

#include "core/timer.h"
#include "endpoints/receive/stage.h"

/* Embedded in the stage. */
struct listener_timer {
    struct stage *stage;
    void (*run)(struct stage *stage);
    struct timer timer;
    struct work work;
    atomic_bool is_posted;
    struct work close;
    atomic_bool is_closing;
};

void listener_timer_init(struct listener_timer *timer, struct stage *stage,
                         void (*run)(struct stage *stage));

/* On the control thread. Replaces the time that was set before. NEVER clears it. */
void listener_timer_set(struct listener_timer *timer, instant due);

/* Any thread. Takes no lock. */
void listener_timer_run_soon(struct listener_timer *timer);

/* For the stage's CLOSE_FINISH. */
void listener_timer_close(struct listener_timer *timer);

#endif
