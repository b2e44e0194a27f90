/* What a node keeps for those who telemetry it. The I/O thread owns it: see telemetry.h. */
#include "endpoints/observe/telemetry.h"

#include "core/error.h"
#include "endpoints/observe/health.h"
#include "endpoints/observe/meter.h"

enum { READINGS_SHARED = 64 };

static void end_turn(struct deferred_call *deferred) {
    CONTAINER_OF(deferred, struct telemetry, end_of_turn)->readings_left = 0;
}

instant telemetry_now(struct telemetry *telemetry) {
    if (telemetry->readings_left == 0) {
        telemetry->now = clock_now();
        telemetry->readings_left = READINGS_SHARED;
        loop_defer(&telemetry->node->loop, &telemetry->end_of_turn);
    }
    telemetry->readings_left--;
    return telemetry->now;
}

static void check_up(struct timer *timer) {
    warren_node *node = CONTAINER_OF(timer, struct telemetry, checkup)->node;
    health_check_up(node);
    timer_set(&node->loop.timers, timer, clock_after_ms(CHECKUP_MS));
}

static void start(struct work *work) {
    check_up(&CONTAINER_OF(work, struct telemetry, start)->checkup);
}

static void destroy(struct attachment *attachment) {
    struct telemetry *telemetry = CONTAINER_OF(attachment, struct telemetry, attachment);
    attachments_destroy(&telemetry->tracer, 1);
    meters_free(telemetry);
    pthread_mutex_destroy(&telemetry->lock);
    free(telemetry);
}

static struct attachment *make_telemetry(void *node, warren_error *error) {
    struct telemetry *telemetry = allocate(sizeof *telemetry, error);
    if (!telemetry)
        return NULL;
    *telemetry = (struct telemetry){
        .attachment.destroy = destroy,
        .node = node,
        .began = clock_now(),
        .start.run = start,
        .checkup.expired = check_up,
        .end_of_turn.run = end_turn,
    };
    pthread_mutex_init(&telemetry->lock, NULL);
    TAILQ_INIT(&telemetry->listings);
    STAILQ_INIT(&telemetry->meters);
    loop_post(&telemetry->node->loop, &telemetry->start);
    return &telemetry->attachment;
}

struct telemetry *telemetry_of(warren_node *node, warren_error *error) {
    attachment_get(&node->attachments[NODE_TELEMETRY], &node->attachment_lock, make_telemetry, node,
                   error);
    return telemetry_peek(node);
}
