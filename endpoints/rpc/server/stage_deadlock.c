/* Keeps a request from a process that is blocked waiting for it. On the I/O thread. */
#include "channel/command_batch.h"
#include "core/error.h"
#include "endpoints/rpc/server/reply.h"
#include "endpoints/rpc/server/wait_chain.h"

/* While the other workers have no room, the broker returns a request as soon as it gets it back. */
enum { HAND_BACK_PAUSE_MS = 20 };

struct suspect {
    struct delivery *delivery; /* Claimed, as if a handler had deferred it. */
    struct command look;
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
    delivery_settle(delivery, failure ? SETTLE_ACK : SETTLE_HAND_BACK, failure);
}

/* Also on the thread that closes the process, since that ends the pause. */
static void hand_back(struct watcher *pause) {
    struct suspect *suspect = CONTAINER_OF(pause, struct suspect, pause);
    delivery_settle(suspect->delivery, SETTLE_HAND_BACK, NULL);
    free(suspect);
}

static void on_workers_counted(struct command_batch *batch, const warren_error *error) {
    struct suspect *suspect = CONTAINER_OF(batch, struct suspect, batch);
    struct delivery *delivery = suspect->delivery;
    const struct blocked_workers blocked =
        wait_chain_blocked_workers(wait_chain_of(delivery->arrived), suspect->look.queue);
    const warren_listener *listener = delivery->listener;
    /* One that was paused or opened late may be counted by the broker and not by the chain. */
    const unsigned blocked_count = blocked.count || listener->is_paused ? blocked.count : 1;
    if (!error && batch->answer.consumers <= blocked_count && is_awaited_by_its_worker(delivery)) {
        refuse(delivery);
        free(suspect);
        return;
    }
    warren_future *pause = delivery->is_redelivered
                               ? warren_future_after(listener->process, HAND_BACK_PAUSE_MS, NULL)
                               : NULL;
    if (pause)
        future_watch(pause, &suspect->pause);
    else
        hand_back(&suspect->pause);
    warren_future_release(pause);
}

bool deadlock_divert(struct delivery *delivery) {
    if (!is_awaited_by_its_worker(delivery) || !message_text(delivery->arrived, PROPERTY_REPLY_TO))
        return false;
    struct suspect *suspect = malloc(sizeof *suspect);
    if (!suspect || !delivery_claim_kept(delivery)) {
        free(suspect);
        return false;
    }
    warren_node *node = delivery->listener->node;
    *suspect = (struct suspect){
        .delivery = delivery,
        .look = command_count_queue(delivery->listener->consumer.queue),
        .batch = {.commands = &suspect->look, .count = 1, .done = on_workers_counted},
        .pause.notify = hand_back,
    };
    command_batch_run(&suspect->batch, &node->pool, clock_after_ms(node->settings.timeout_ms));
    return true;
}
