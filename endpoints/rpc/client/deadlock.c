/* Failing a call that only a control thread which is waiting for it could serve. The caller's
 * thread marks its process as blocked; the I/O thread owns a request that has come full circle. */
#include "endpoints/rpc/client/deadlock.h"

#include "core/error.h"
#include "dispatch/control.h"
#include "dispatch/task.h"

#include "endpoints/rpc/server/wait_chain.h"
#include "exchange/sync_command.h"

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
    const struct blocked_workers blocked = wait_chain_blocked_workers(chain, client->queue);
    if (!blocked.count || !connection_is_up(&client->sender.node->connection))
        return true;
    const struct command look = command_count_queue(client->queue);
    struct answer queue;
    return !sync_command_run(client->sender.node, &look, 1, &queue, NULL) ||
           queue.consumers > blocked.count || (!queue.messages && blocked.most_prefetch > 1) ||
           wait_chain_report_deadlock(chain, look.queue, 0, error);
}

static const struct field *chain_to_extend(const warren_call_options *options) {
    const struct field *chain = wait_chain_behind(warren_conversation_current());
    return chain || !options ? chain : wait_chain_behind(options->conversation);
}

static bool extend_chain(struct waiter *waiter, warren_rpc_client *client, struct call_order *order,
                         warren_error *error) {
    struct wait_chain_link link = {client->service, order->operation};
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
    wait_chain_write(order->arguments, &link, earlier);
    return can_arrive(client, wait_chain_of(order->arguments), error);
}

bool deadlock_begin_waiting(struct waiter *waiter, warren_rpc_client *client,
                            struct call_order *order, warren_error *error) {
    *waiter = (struct waiter){0};
    /* The call itself says what is missing. */
    if (!client || !order->operation)
        return true;
    if (future_may_wait(error) && extend_chain(waiter, client, order, error))
        return true;
    warren_message_release(order->arguments);
    return false;
}

void deadlock_end_waiting(const struct waiter *waiter) {
    if (waiter->blocked)
        atomic_store(&waiter->blocked->blocked_on, waiter->outer_token);
    if (waiter->client)
        sender_release(&waiter->client->sender);
}
