/* Claims the delivery for the thread that will run its handler. From here on the consumer cannot
 * recall it, its conversation is current, and the listener's close waits for it. No state. */
#include "endpoints/receive/stage_start.h"

static void run_later_stages(struct delivery *delivery, void *stage) {
    pipeline_continue(stage, delivery);
}

static bool offer(struct stage *stage, struct delivery *delivery) {
    delivery_run(delivery, run_later_stages, stage);
    return false;
}

bool stage_start_add(warren_listener *listener, warren_error *error) {
    static const struct stage_type type = {.position = STAGE_START, .offer = offer};
    return pipeline_add(listener, &type, error) != NULL;
}
