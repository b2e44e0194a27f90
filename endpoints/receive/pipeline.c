/* A listener's list of stages. The opening thread builds it, and then any thread may walk it. */
#include "core/error.h"
#include "endpoints/receive/listener.h"

#include <stdalign.h>
#include <string.h>

/* Runs a statement for each `stage` that has the hook. */
#define FOR_EACH_WITH(hook, pipeline)                                                              \
    for (struct stage *stage = (pipeline)->first; stage; stage = stage->next)                      \
        if (stage->type->hook)

/* The same for an enum delivery_hook. */
#define FOR_EACH_LISTED(hook, delivery)                                                            \
    for (struct stage *stage = (delivery)->listener->pipeline.first_with[hook]; stage;             \
         stage = stage->next_with[hook])

static size_t aligned(size_t size) {
    return (size + alignof(struct delivery) - 1) & ~(alignof(struct delivery) - 1);
}

void pipeline_init(struct pipeline *pipeline, size_t state_size) {
    *pipeline = (struct pipeline){.delivery_size = sizeof(struct delivery) + aligned(state_size)};
}

void pipeline_destroy(struct pipeline *pipeline) {
    for (struct stage *stage = NULL; (stage = pipeline->first);) {
        pipeline->first = stage->next;
        if (stage->type->destroy)
            stage->type->destroy(stage);
        free(stage);
    }
}

static bool has_hook(const struct stage_type *type, enum delivery_hook hook) {
    const bool has[HOOK_COUNT] = {[HOOK_SETTLED] = type->settled != NULL,
                                  [HOOK_RELEASED] = type->released != NULL,
                                  [HOOK_FREE_STATE] = type->free_state != NULL};
    return has[hook];
}

static void list_stages_with(struct pipeline *pipeline, enum delivery_hook hook) {
    struct stage **link = &pipeline->first_with[hook];
    for (struct stage *stage = pipeline->first; stage; stage = stage->next) {
        if (has_hook(stage->type, hook)) {
            *link = stage;
            link = &stage->next_with[hook];
        }
    }
}

void *pipeline_add(warren_listener *listener, const struct stage_type *type, warren_error *error) {
    struct pipeline *pipeline = &listener->pipeline;
    const size_t size = type->size ? type->size : sizeof(struct stage);
    struct stage *stage = allocate(size, error);
    if (!stage)
        return NULL;
    memset(stage, 0, size);
    struct stage **link = &pipeline->first;
    while (*link && (*link)->type->position <= type->position)
        link = &(*link)->next;
    *stage = (struct stage){
        .type = type, .listener = listener, .next = *link, .state_offset = pipeline->delivery_size};
    *link = stage;
    pipeline->delivery_size += aligned(type->state_size);
    for (enum delivery_hook hook = 0; hook < HOOK_COUNT; hook++)
        list_stages_with(pipeline, hook);
    return stage;
}

void *pipeline_find(const warren_listener *listener, const struct stage_type *type) {
    struct stage *stage = listener->pipeline.first;
    while (stage && stage->type != type)
        stage = stage->next;
    return stage;
}

static bool offer_from(struct stage *stage, struct delivery *delivery) {
    for (; stage; stage = stage->next) {
        if (stage->type->position > STAGE_ADMIT)
            delivery->is_admitted = true;
        if (!stage->type->offer(stage, delivery))
            return false;
    }
    return delivery->is_admitted = true;
}

bool pipeline_continue(const struct stage *stage, struct delivery *delivery) {
    return offer_from(stage->next, delivery);
}

void pipeline_continue_batch(const struct stage *stage, struct delivery_list *batch) {
    stage->next->type->offer_batch(stage->next, batch);
}

void pipeline_suspend(warren_listener *listener) {
    listener->suspensions++;
}

void pipeline_unsuspend(warren_listener *listener) {
    if (--listener->suspensions == 0)
        pipeline_resume(&listener->pipeline);
}

void pipeline_receive(warren_listener *listener, const struct arrival *arrival) {
    struct delivery *delivery = delivery_new(listener, arrival);
    if (!delivery) {
        if (arrival->tag)
            consumer_restart(&listener->consumer);
        return;
    }
    /* The consumer takes the first reference. It cannot release that until a later turn, since a
     * settlement is always posted to this thread. */
    if (arrival->tag)
        consumer_hold(&listener->consumer, &delivery->receipt, arrival);
    offer_from(listener->pipeline.first, delivery);
    if (!arrival->tag)
        delivery_release(delivery);
}

void pipeline_offer(struct delivery *delivery) {
    offer_from(delivery->listener->pipeline.first, delivery);
}

bool pipeline_open(const struct pipeline *pipeline, warren_error *error) {
    FOR_EACH_WITH(open, pipeline) {
        if (!stage->type->open(stage, error))
            return false;
    }
    return true;
}

void pipeline_settled(struct delivery *delivery, enum delivery_outcome outcome) {
    FOR_EACH_LISTED(HOOK_SETTLED, delivery)
        stage->type->settled(stage, delivery, outcome);
}

void pipeline_flush(const struct pipeline *pipeline) {
    FOR_EACH_WITH(flush, pipeline)
        stage->type->flush(stage);
}

void pipeline_recall(const struct pipeline *pipeline) {
    FOR_EACH_WITH(recall, pipeline)
        stage->type->recall(stage);
}

void pipeline_released(struct delivery *delivery, bool comes_again) {
    FOR_EACH_LISTED(HOOK_RELEASED, delivery)
        stage->type->released(stage, delivery, comes_again);
}

void pipeline_settled_late(struct delivery *delivery) {
    FOR_EACH_WITH(settled_late, &delivery->listener->pipeline)
        stage->type->settled_late(stage, delivery);
}

void pipeline_returned(struct delivery *delivery) {
    FOR_EACH_WITH(returned, &delivery->listener->pipeline)
        stage->type->returned(stage, delivery);
}

void pipeline_answered(struct delivery *delivery, warren_message *answer) {
    FOR_EACH_WITH(answered, &delivery->listener->pipeline)
        stage->type->answered(stage, delivery, answer);
}

void pipeline_refused(const struct pipeline *pipeline, const warren_error *error) {
    FOR_EACH_WITH(refused, pipeline)
        stage->type->refused(stage, error);
}

void pipeline_resume(const struct pipeline *pipeline) {
    FOR_EACH_WITH(resume, pipeline)
        stage->type->resume(stage);
}

void pipeline_close(const struct pipeline *pipeline, enum close_step step, instant deadline) {
    FOR_EACH_WITH(close, pipeline)
        stage->type->close(stage, step, deadline);
}

void pipeline_free_state(struct delivery *delivery) {
    FOR_EACH_LISTED(HOOK_FREE_STATE, delivery)
        stage->type->free_state(stage, delivery);
}
