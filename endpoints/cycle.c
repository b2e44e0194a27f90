/* Failing a call that only a control thread which is waiting for it could serve. The caller's
 * thread marks its process as blocked; the I/O thread owns a request that has come full circle. */
#include "endpoints/cycle.h"

#include "channel/script.h"
#include "core/error.h"
#include "dispatch/control.h"
#include "dispatch/task.h"
#include "endpoints/chain.h"
#include "endpoints/reply.h"
#include "exchange/inquiry.h"

/* While the other workers have no room, the broker returns a request as soon as it gets it back. */
enum { HAND_BACK_PAUSE_MS = 20 };

static struct command look_at(const char *queue) {
    struct command look = {.kind = COMMAND_DECLARE_QUEUE, .passive = true};
    text_format(look.queue, sizeof look.queue, "%s", queue);
    return look;
}

/* ---- On the caller's thread ---- */

/* Positive, and unlike any other program's. */
static int64_t new_token(void) {
    enum { DIGITS = 15, HEXADECIMAL = 16 };
    char digits[DIGITS + 1];
    text_random_hex(digits, sizeof digits);
    return strtoll(digits, NULL, HEXADECIMAL) + 1;
}

/* A blocked worker whose prefetch is used up would never see the request, to refuse it. */
static bool can_arrive(const warren_rpc_client *client, const struct field *chain,
                       warren_error *error) {
    const struct blocked_workers blocked = chain_blocked_workers(chain, client->queue);
    if (!blocked.count || !connection_is_up(&client->sender.node->connection))
        return true;
    const struct command look = look_at(client->queue);
    struct answer queue;
    return !inquire(client->sender.node, &look, 1, &queue, NULL) ||
           queue.consumers > blocked.count || (!queue.messages && blocked.most_prefetch > 1) ||
           chain_report_cycle(chain, look.queue, 0, error);
}

static const struct field *chain_to_extend(const warren_call_options *options) {
    const struct field *chain = chain_behind(warren_conversation_current());
    return chain || !options ? chain : chain_behind(options->conversation);
}

static bool extend_chain(struct waiter *waiter, warren_rpc_client *client, struct call_order *order,
                         warren_error *error) {
    struct chain_link link = {client->service, order->operation};
    const struct field *earlier = chain_to_extend(order->options);
    if (!task_current() && control_current()) {
        waiter->blocked = link.blocked = control_current();
        link.token = new_token();
        waiter->outer_token = atomic_exchange(&link.blocked->blocked_on, link.token);
    } else if (!earlier) {
        return true;
    }
    waiter->client = client;
    sender_ref(&client->sender);
    order->arguments = message_for_sending(order->arguments);
    chain_write(order->arguments, &link, earlier);
    return can_arrive(client, chain_of(order->arguments), error);
}

bool cycle_begin_waiting(struct waiter *waiter, warren_rpc_client *client, struct call_order *order,
                         warren_error *error) {
    *waiter = (struct waiter){0};
    /* The call itself says what is missing. */
    if (!client || !order->operation)
        return true;
    if (future_may_wait(error) && extend_chain(waiter, client, order, error))
        return true;
    warren_message_release(order->arguments);
    return false;
}

void cycle_end_waiting(const struct waiter *waiter) {
    if (waiter->blocked)
        atomic_store(&waiter->blocked->blocked_on, waiter->outer_token);
    if (waiter->client)
        sender_release(&waiter->client->sender);
}

/* ---- On the I/O thread ---- */

struct suspect {
    struct delivery *delivery; /* Claimed, as if a handler had deferred it. */
    struct command look;
    struct script script;
    struct watcher pause;
};

static bool is_awaited_by_its_worker(const struct delivery *delivery) {
    const int64_t token = atomic_load(&delivery->listener->process->blocked_on);
    return token && chain_has_token(chain_of(delivery->arrived), token);
}

/* Interceptors are the user's code, which this thread does not run. */
static void refuse(struct delivery *delivery) {
    const warren_listener *listener = delivery->listener;
    warren_error error;
    chain_report_cycle(chain_of(delivery->arrived), listener->consumer.queue,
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

static void on_workers_counted(struct script *script, const warren_error *error) {
    struct suspect *suspect = CONTAINER_OF(script, struct suspect, script);
    struct delivery *delivery = suspect->delivery;
    const struct blocked_workers blocked =
        chain_blocked_workers(chain_of(delivery->arrived), suspect->look.queue);
    const warren_listener *listener = delivery->listener;
    /* One that was paused or opened late may be counted by the broker and not by the chain. */
    const unsigned blocked_count = blocked.count || listener->is_paused ? blocked.count : 1;
    if (!error && script->answer.consumers <= blocked_count && is_awaited_by_its_worker(delivery)) {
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

bool cycle_divert(struct delivery *delivery) {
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
        .look = look_at(delivery->listener->consumer.queue),
        .script = {.commands = &suspect->look, .count = 1, .done = on_workers_counted},
        .pause.notify = hand_back,
    };
    script_run(&suspect->script, &node->pool, clock_after_ms(node->settings.timeout_ms));
    return true;
}
