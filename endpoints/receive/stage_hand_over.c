/* Moves deliveries from the I/O thread to the control thread, and keeps them during a pause.
 *
 * They wait in a list and not in the process's post queue, so that a recall can free them whatever
 * the control thread is doing. All listeners of a process share that list, which keeps the order of
 * arrival. The post queue gets one post for each batch. */
#include "endpoints/receive/stage_hand_over.h"

#include "core/container.h"
#include "core/error.h"
#include "endpoints/receive/listener.h"

enum { CACHE_LINE_SIZE = 64 };

/* An attachment of the process. Whatever is posted or deferred has a reference to that. */
struct run_queue {
    struct attachment attachment;
    warren_process *process;
    /* For the control thread. The padding keeps each thread's fields on cache lines of its own. */
    char before_control[CACHE_LINE_SIZE];
    struct work step;
    size_t steps_left; /* In this batch. Later arrivals queue behind the process's other work. */

    pthread_mutex_t lock;
    struct delivery_list waiting;
    size_t waiting_count;
    struct work begin_batch;
    bool is_posted;

    /* For the I/O thread: the arrivals and recalls of this turn, which take the lock once. */
    char before_io[CACHE_LINE_SIZE];
    struct delivery_list arriving;
    size_t arriving_count;
    bool has_recalled;
    struct deferred_call flush;
};

struct hand_over {
    struct stage stage;
    struct run_queue *queue;
    /* Under the queue's lock: those whose turn came while the listener was not flowing. */
    struct delivery_list parked;
    struct work unpark;
    bool is_unparking;
};

static const struct stage_type hand_over_type;

static void run(const struct hand_over *hand_over, struct delivery *delivery) {
    pipeline_continue(&hand_over->stage, delivery);
    delivery_release(delivery);
}

/* ---- The process's queue, on the control thread ---- */

static void run_next(struct run_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    struct delivery *delivery = delivery_list_pop(&queue->waiting);
    if (!delivery) {
        queue->steps_left = 0;
        pthread_mutex_unlock(&queue->lock);
        return;
    }
    queue->steps_left--;
    queue->waiting_count--;
    struct hand_over *hand_over = pipeline_find(delivery->listener, &hand_over_type);
    const bool may_run =
        listener_is_flowing(delivery->listener) && STAILQ_EMPTY(&hand_over->parked);
    const bool must_park = !may_run && !delivery_is_recalled(delivery);
    if (must_park) {
        STAILQ_INSERT_TAIL(&hand_over->parked, delivery, link);
        delivery->listener->has_parked = true;
    }
    delivery_prefetch(STAILQ_FIRST(&queue->waiting));
    pthread_mutex_unlock(&queue->lock);
    if (may_run)
        run(hand_over, delivery);
    else if (!must_park)
        delivery_release(delivery);
}

/* One delivery at a time, so that the process can stop or run a timer between them. */
static void step(struct work *work) {
    struct run_queue *queue = CONTAINER_OF(work, struct run_queue, step);
    if (queue->steps_left)
        run_next(queue);
    if (queue->steps_left)
        post_queue_push_front(&queue->process->post_queue, work);
    else
        process_release(queue->process);
}

static void begin_batch(struct work *work) {
    struct run_queue *queue = CONTAINER_OF(work, struct run_queue, begin_batch);
    pthread_mutex_lock(&queue->lock);
    queue->is_posted = false;
    queue->steps_left = queue->waiting_count;
    pthread_mutex_unlock(&queue->lock);
    step(&queue->step);
}

/* ---- The process's queue, on the I/O thread ---- */

static void flush(struct deferred_call *deferred) {
    struct run_queue *queue = CONTAINER_OF(deferred, struct run_queue, flush);
    pthread_mutex_lock(&queue->lock);
    STAILQ_CONCAT(&queue->waiting, &queue->arriving);
    queue->waiting_count = queue->has_recalled ? delivery_list_drop_recalled(&queue->waiting)
                                               : queue->waiting_count + queue->arriving_count;
    const bool must_post = queue->waiting_count && !queue->is_posted;
    queue->is_posted |= must_post;
    pthread_mutex_unlock(&queue->lock);
    queue->arriving_count = 0;
    queue->has_recalled = false;
    if (!must_post || !process_post(queue->process, &queue->begin_batch))
        process_release(queue->process);
}

static void flush_soon(struct run_queue *queue) {
    if (!queue->arriving_count && !queue->has_recalled)
        loop_defer(&process_ref(queue->process)->node->loop, &queue->flush);
}

static void destroy_queue(struct attachment *attachment) {
    struct run_queue *queue = CONTAINER_OF(attachment, struct run_queue, attachment);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

static struct attachment *make_queue(void *process, warren_error *error) {
    struct run_queue *queue = allocate(sizeof *queue, error);
    if (!queue)
        return NULL;
    *queue = (struct run_queue){
        .attachment.destroy = destroy_queue,
        .process = process,
        .step.run = step,
        .begin_batch.run = begin_batch,
        .flush.run = flush,
    };
    pthread_mutex_init(&queue->lock, NULL);
    STAILQ_INIT(&queue->waiting);
    STAILQ_INIT(&queue->arriving);
    return &queue->attachment;
}

/* ---- The stage ---- */

static bool offer(struct stage *stage, struct delivery *delivery) {
    struct run_queue *queue = ((struct hand_over *)stage)->queue;
    flush_soon(queue);
    delivery_ref(delivery);
    STAILQ_INSERT_TAIL(&queue->arriving, delivery, link);
    queue->arriving_count++;
    return false;
}

static void recall(struct stage *stage) {
    struct hand_over *hand_over = (struct hand_over *)stage;
    flush_soon(hand_over->queue);
    hand_over->queue->has_recalled = true;
    pthread_mutex_lock(&hand_over->queue->lock);
    stage->listener->has_parked = delivery_list_drop_recalled(&hand_over->parked) > 0;
    pthread_mutex_unlock(&hand_over->queue->lock);
}

static void resume(struct stage *stage) {
    struct hand_over *hand_over = (struct hand_over *)stage;
    warren_listener *listener = stage->listener;
    pthread_mutex_lock(&hand_over->queue->lock);
    const bool must_post = !STAILQ_EMPTY(&hand_over->parked) && !hand_over->is_unparking;
    hand_over->is_unparking |= must_post;
    pthread_mutex_unlock(&hand_over->queue->lock);
    if (must_post && !process_post(listener_ref(listener)->process, &hand_over->unpark))
        listener_release(listener);
}

static void unpark(struct work *work) {
    struct hand_over *hand_over = CONTAINER_OF(work, struct hand_over, unpark);
    warren_listener *listener = hand_over->stage.listener;
    pthread_mutex_lock(&hand_over->queue->lock);
    hand_over->is_unparking = false;
    struct delivery *delivery =
        listener_is_flowing(listener) ? delivery_list_pop(&hand_over->parked) : NULL;
    listener->has_parked = !STAILQ_EMPTY(&hand_over->parked);
    pthread_mutex_unlock(&hand_over->queue->lock);
    if (delivery) {
        run(hand_over, delivery);
        resume(&hand_over->stage);
    }
    listener_release(listener);
}

static bool open_stage(struct stage *stage, warren_error *error) {
    warren_process *process = stage->listener->process;
    struct attachment *attachment =
        attachment_get(&process->attachments[PROCESS_RUN_QUEUE], &process->attachment_lock,
                       make_queue, process, error);
    if (attachment)
        ((struct hand_over *)stage)->queue = CONTAINER_OF(attachment, struct run_queue, attachment);
    return attachment != NULL;
}

static const struct stage_type hand_over_type = {
    .position = STAGE_HAND_OVER,
    .size = sizeof(struct hand_over),
    .offer = offer,
    .recall = recall,
    .open = open_stage,
    .resume = resume,
};

bool stage_hand_over_add(warren_listener *listener, warren_error *error) {
    struct hand_over *hand_over = pipeline_add(listener, &hand_over_type, error);
    if (!hand_over)
        return false;
    STAILQ_INIT(&hand_over->parked);
    hand_over->unpark.run = unpark;
    return true;
}
