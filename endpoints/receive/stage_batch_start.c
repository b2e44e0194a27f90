/* Starts a batch, on the thread that will run its handler.
 *
 * The first stage offers the deliveries one by one, so each is claimed, admitted or refused like
 * any other. The second gathers those that get through, which the handler then gets together. */
#include "endpoints/receive/stage_batch_start.h"

#include "endpoints/receive/listener.h"

struct start_stage {
    struct stage stage;
    const struct stage *gatherer;
};

/* The list that the delivery joins if it is admitted. */
static struct delivery_list **list_of(const struct stage *gatherer,
                                      const struct delivery *delivery) {
    return stage_state(gatherer, delivery);
}

static bool gather(struct stage *stage, struct delivery *delivery) {
    struct delivery_list *admitted = *list_of(stage, delivery);
    delivery_add_step(delivery_ref(delivery));
    STAILQ_INSERT_TAIL(admitted, delivery, link);
    return false;
}

/* Once the inflated bodies fill the listener, the rest is left for the next batch. */
static void offer_batch(struct stage *stage, struct delivery_list *batch) {
    const struct stage *gatherer = ((struct start_stage *)stage)->gatherer;
    struct delivery_list admitted = STAILQ_HEAD_INITIALIZER(admitted);
    do {
        struct delivery *delivery = delivery_list_pop(batch);
        *list_of(gatherer, delivery) = &admitted;
        pipeline_continue(stage, delivery);
        delivery_release(delivery);
    } while (!STAILQ_EMPTY(batch) && !stage->listener->is_full);
    if (!STAILQ_EMPTY(&admitted))
        pipeline_continue_batch(gatherer, &admitted);
    for (struct delivery *delivery = NULL; (delivery = delivery_list_pop(&admitted));) {
        delivery_finish_step(delivery);
        delivery_release(delivery);
    }
}

bool stage_batch_start_add(warren_listener *listener, warren_error *error) {
    static const struct stage_type start_type = {
        .position = STAGE_BATCH_START,
        .size = sizeof(struct start_stage),
        .offer_batch = offer_batch,
    };
    static const struct stage_type gatherer_type = {
        .position = STAGE_HANDLER,
        .state_size = sizeof(struct delivery_list *),
        .offer = gather,
    };
    struct start_stage *start = pipeline_add(listener, &start_type, error);
    return start && (start->gatherer = pipeline_add(listener, &gatherer_type, error));
}
