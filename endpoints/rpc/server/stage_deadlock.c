/* Keeps a request from a process that is blocked waiting for it. On the I/O thread. */
#include "endpoints/rpc/server/stage_deadlock.h"

#include "channel/command_batch.h"
#include "core/error.h"
#include "endpoints/receive/settlement.h"
#include "endpoints/rpc/server/reply.h"
#include "endpoints/rpc/server/reply_message.h"
#include "endpoints/rpc/server/wait_chain.h"

/* While the other workers have no room, the broker returns a request as soon as it gets it back. */
enum { HAND_BACK_PAUSE_MS = 20 };

/* A consumer that changes its prefetch cancels, hands its requests back and consumes again. So when
 * a redelivered request finds no free consumer, that is believed only once it has lasted this long.
 */
enum { CONSUMER_GAP_MS = 100 };

struct deadlock_check {
    struct stage stage;
    int64_t suspected_token; /* The wait during which the last count found no free consumer. */
    instant suspected_since;
};

struct blocked_request {
    struct deadlock_check *check;
    struct delivery *delivery; /* Claimed, as if a handler had deferred it. */
    struct command count;
    struct command_batch batch;
    struct watcher pause;
};

static bool is_awaited_by_its_worker(const struct delivery *delivery) {
    const int64_t token = atomic_load(&delivery->listener->process->blocked_on);
    return token && wait_chain_has_token(wait_chain_of(delivery->arrived), token);
}

/* Interceptors are the user's code, which this thread does not run. */
static void refuse(struct delivery *delivery) {
    const warren_listener *listener = delivery->listener;
    warren_error error;
    wait_chain_report_deadlock(wait_chain_of(delivery->arrived), listener->consumer.queue,
                               listener->process->blocked_on, &error);
    log_write(&listener->node->log, WARREN_LOG_WARNING, &delivery->conversation, "%s",
              error.message);
    warren_message *failure = reply_without_interceptors(delivery, &error);
    if (settlement_begin(delivery))
        settlement_finish(delivery, failure ? VERDICT_ACK : VERDICT_HAND_BACK, failure, NULL);
}

/* Also on the thread that closes the process, since that ends the pause. */
static void hand_back(struct watcher *pause) {
    struct blocked_request *request = CONTAINER_OF(pause, struct blocked_request, pause);
    settle(request->delivery, VERDICT_HAND_BACK);
    free(request);
}

static bool is_confirmed(struct deadlock_check *check, const struct delivery *delivery) {
    const int64_t token = delivery->listener->process->blocked_on;
    if (check->suspected_token != token) {
        check->suspected_token = token;
        check->suspected_since = clock_now();
    }
    return !delivery->is_redelivered ||
           clock_now() >= clock_add_ms(check->suspected_since, CONSUMER_GAP_MS);
}

static void on_workers_counted(struct command_batch *batch, const warren_error *error) {
    struct blocked_request *request = CONTAINER_OF(batch, struct blocked_request, batch);
    struct delivery *delivery = request->delivery;
    const struct blocked_workers blocked =
        wait_chain_blocked_workers(wait_chain_of(delivery->arrived), request->count.queue);
    const warren_listener *listener = delivery->listener;
    /* The chain omits a server that opened after the call began. The broker counts that one, unless
     * it is paused. */
    const unsigned blocked_count = blocked.count || listener->is_paused ? blocked.count : 1;
    if (error || batch->answer.consumers > blocked_count) {
        request->check->suspected_token = 0;
    } else if (is_awaited_by_its_worker(delivery) && is_confirmed(request->check, delivery)) {
        refuse(delivery);
        free(request);
        return;
    }
    warren_future *pause = delivery->is_redelivered
                               ? warren_future_after(listener->process, HAND_BACK_PAUSE_MS, NULL)
                               : NULL;
    if (pause)
        future_watch(pause, &request->pause);
    else
        hand_back(&request->pause);
    warren_future_release(pause);
}

static bool offer(struct stage *stage, struct delivery *delivery) {
    if (!is_awaited_by_its_worker(delivery) || request_is_broadcast(delivery) ||
        !dialect_reply_to(delivery->arrived))
        return true;
    struct blocked_request *request = malloc(sizeof *request);
    if (!request || !delivery_claim(delivery)) {
        free(request);
        return true;
    }
    warren_node *node = delivery->listener->node;
    *request = (struct blocked_request){
        .check = (struct deadlock_check *)stage,
        .delivery = delivery,
        .count = command_count_queue(delivery->listener->consumer.queue),
        .batch = {.commands = &request->count, .count = 1, .done = on_workers_counted},
        .pause.notify = hand_back,
    };
    command_batch_run(&request->batch, &node->pool, clock_after_ms(node->settings.timeout_ms));
    return false;
}

bool stage_deadlock_add(warren_listener *listener, warren_error *error) {
    static const struct stage_type type = {
        .position = STAGE_ARRIVAL,
        .size = sizeof(struct deadlock_check),
        .offer = offer,
    };
    return pipeline_add(listener, &type, error) != NULL;
}
