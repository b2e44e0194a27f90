/* Moves deliveries from the I/O thread to the control thread, and keeps them during a pause.
 *
 * They wait in a list here and not in the process's inbox, so that a recall can free them whatever
 * the control thread is doing. The inbox gets one post for each batch. */
#include "endpoints/receive/stage_hand_over.h"

#include "core/container.h"
#include "endpoints/receive/listener.h"

enum { CACHE_LINE_SIZE = 64 };

struct hand_over {
    struct stage stage;
    /* For the control thread. The padding keeps each thread's fields on cache lines of its own. */
    char before_control[CACHE_LINE_SIZE];
    struct work step;
    size_t steps_left; /* In this batch. Later arrivals queue behind the process's other work. */

    pthread_mutex_t lock;
    struct delivery_list waiting;
    size_t waiting_count;
    struct work begin_batch;
    bool is_posted;

    /* For the I/O thread: the arrivals of this turn, which take the lock once. */
    char before_io[CACHE_LINE_SIZE];
    struct delivery_list arriving;
    size_t arriving_count;
    struct deferred_call flush;
};

/* ---- On the control thread ---- */

static struct delivery *take_next(struct hand_over *hand_over) {
    if (hand_over->steps_left == 0 || !listener_is_flowing(hand_over->stage.listener))
        return NULL;
    hand_over->steps_left--;
    pthread_mutex_lock(&hand_over->lock);
    struct delivery *delivery = delivery_list_pop(&hand_over->waiting);
    hand_over->waiting_count -= delivery != NULL;
    pthread_mutex_unlock(&hand_over->lock);
    return delivery;
}

/* One delivery at a time, so that the process can stop or run a timer between them. The batch has a
 * reference to the listener. */
static void step(struct work *work) {
    struct hand_over *hand_over = CONTAINER_OF(work, struct hand_over, step);
    warren_listener *listener = hand_over->stage.listener;
    struct delivery *delivery = take_next(hand_over);
    if (delivery) {
        pipeline_continue(&hand_over->stage, delivery);
        delivery_release(delivery);
    }
    if (delivery && hand_over->steps_left)
        inbox_push_front(&listener->process->inbox, work);
    else
        listener_release(listener);
}

static void begin_batch(struct work *work) {
    struct hand_over *hand_over = CONTAINER_OF(work, struct hand_over, begin_batch);
    pthread_mutex_lock(&hand_over->lock);
    hand_over->is_posted = false;
    hand_over->steps_left = hand_over->waiting_count;
    pthread_mutex_unlock(&hand_over->lock);
    step(&hand_over->step);
}

/* ---- On any thread ---- */

static void post_and_unlock(struct hand_over *hand_over) {
    warren_listener *listener = hand_over->stage.listener;
    const bool must_post = hand_over->waiting_count && !hand_over->is_posted;
    hand_over->is_posted |= must_post;
    pthread_mutex_unlock(&hand_over->lock);
    if (must_post && !process_post(listener_ref(listener)->process, &hand_over->begin_batch))
        listener_release(listener);
}

static void resume(struct stage *stage) {
    struct hand_over *hand_over = (struct hand_over *)stage;
    pthread_mutex_lock(&hand_over->lock);
    post_and_unlock(hand_over);
}

/* ---- On the I/O thread ---- */

static void add_arrivals(struct hand_over *hand_over) {
    STAILQ_CONCAT(&hand_over->waiting, &hand_over->arriving);
    hand_over->waiting_count += hand_over->arriving_count;
    hand_over->arriving_count = 0;
}

static void flush(struct deferred_call *deferred) {
    struct hand_over *hand_over = CONTAINER_OF(deferred, struct hand_over, flush);
    pthread_mutex_lock(&hand_over->lock);
    add_arrivals(hand_over);
    post_and_unlock(hand_over);
}

static bool offer(struct stage *stage, struct delivery *delivery) {
    struct hand_over *hand_over = (struct hand_over *)stage;
    delivery_ref(delivery);
    STAILQ_INSERT_TAIL(&hand_over->arriving, delivery, link);
    if (hand_over->arriving_count++ == 0)
        loop_defer(&stage->listener->node->loop, &hand_over->flush);
    return false;
}

static void recall(struct stage *stage) {
    struct hand_over *hand_over = (struct hand_over *)stage;
    deferred_cancel(&hand_over->flush);
    pthread_mutex_lock(&hand_over->lock);
    add_arrivals(hand_over);
    hand_over->waiting_count = delivery_list_drop_recalled(&hand_over->waiting);
    post_and_unlock(hand_over);
}

static void destroy(struct stage *stage) {
    pthread_mutex_destroy(&((struct hand_over *)stage)->lock);
}

bool stage_hand_over_add(warren_listener *listener, warren_error *error) {
    static const struct stage_type type = {
        .position = STAGE_HAND_OVER,
        .size = sizeof(struct hand_over),
        .offer = offer,
        .recall = recall,
        .resume = resume,
        .destroy = destroy,
    };
    struct hand_over *hand_over = pipeline_add(listener, &type, error);
    if (!hand_over)
        return false;
    pthread_mutex_init(&hand_over->lock, NULL);
    STAILQ_INIT(&hand_over->waiting);
    STAILQ_INIT(&hand_over->arriving);
    hand_over->step.run = step;
    hand_over->begin_batch.run = begin_batch;
    hand_over->flush.run = flush;
    return true;
}
