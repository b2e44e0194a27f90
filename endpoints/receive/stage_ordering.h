/* The stage of a listener that puts deliveries in order. The listener's control thread owns it.
 * What it holds is neither claimed nor acknowledged, so the consumer can recall it at any time. */
#ifndef ENDPOINTS_RECEIVE_STAGE_ORDERING_H
#define ENDPOINTS_RECEIVE_STAGE_ORDERING_H

#include "dispatch/sorter.h"
#include "endpoints/receive/listener.h"

/* Freed with the listener, after sorter_close if the listener has been open. */
struct ordering_stage {
    struct sorter sorter;
    warren_listener *listener;
    unsigned recalls;     /* The consumer's, when what it holds arrived. */
    bool was_window_full; /* As the I/O thread has just answered. */
};

/* Any thread, before the listener opens. Widens the prefetch by what the stage may hold. */
bool ordering_stage_add(warren_listener *listener, const warren_ordering_options *options,
                        warren_error *error);

/* Takes the delivery. */
void ordering_stage_offer(struct ordering_stage *stage, struct delivery *delivery);

/* Goes on after a pause, which counts against no gap. */
void ordering_stage_resume(struct ordering_stage *stage);

/* Any thread, before the settlement goes to the I/O thread, so that the stage knows of a requeue
 * by the time that the message is back. */
void ordering_stage_note_settled(struct delivery *delivery);

#endif
