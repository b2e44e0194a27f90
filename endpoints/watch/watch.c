/* What a node keeps for those who watch it. The I/O thread owns it: see watch.h. */
#include "endpoints/watch/watch.h"

#include "core/error.h"
#include "endpoints/watch/health.h"
#include "endpoints/watch/meter.h"

enum { READINGS_SHARED = 64 };

static void end_turn(struct chore *chore) {
    CONTAINER_OF(chore, struct watch, end_of_turn)->readings_left = 0;
}

instant watch_now(struct watch *watch) {
    if (watch->readings_left == 0) {
        watch->now = clock_now();
        watch->readings_left = READINGS_SHARED;
        loop_defer(&watch->node->loop, &watch->end_of_turn);
    }
    watch->readings_left--;
    return watch->now;
}

static void check_up(struct alarm *alarm) {
    warren_node *node = CONTAINER_OF(alarm, struct watch, checkup)->node;
    health_check_up(node);
    alarm_set(&node->loop.alarms, alarm, clock_after_ms(CHECKUP_MS));
}

static void start(struct work *work) {
    check_up(&CONTAINER_OF(work, struct watch, start)->checkup);
}

static void destroy(struct attachment *attachment) {
    struct watch *watch = CONTAINER_OF(attachment, struct watch, attachment);
    attachments_destroy(&watch->tracer, 1);
    meters_free(watch);
    pthread_mutex_destroy(&watch->lock);
    free(watch);
}

static struct attachment *make_watch(void *node, warren_error *error) {
    struct watch *watch = allocate(sizeof *watch, error);
    if (!watch)
        return NULL;
    *watch = (struct watch){
        .attachment.destroy = destroy,
        .node = node,
        .began = clock_now(),
        .start.run = start,
        .checkup.ring = check_up,
        .end_of_turn.run = end_turn,
    };
    pthread_mutex_init(&watch->lock, NULL);
    TAILQ_INIT(&watch->listings);
    STAILQ_INIT(&watch->meters);
    loop_post(&watch->node->loop, &watch->start);
    return &watch->attachment;
}

struct watch *watch_of(warren_node *node, warren_error *error) {
    attachment_get(&node->attachments[NODE_WATCH], &node->attachment_lock, make_watch, node, error);
    return watch_peek(node);
}
