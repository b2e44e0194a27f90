/* The caller's part in deadlock detection, on the caller's thread. It marks the process as blocked
 * and extends the wait chain. The server checks that chain when the request arrives, and
 * deadlock_probe.c finds the deadlocks that span several chains. */
#include "endpoints/rpc/client/deadlock.h"

#include "core/error.h"
#include "core/headers.h"
#include "dispatch/control.h"
#include "dispatch/task.h"
#include "endpoints/rpc/client/deadlock_probe.h"
#include "endpoints/rpc/server/deadlock_count.h"
#include "endpoints/rpc/server/wait_chain.h"
#include "endpoints/send/outgoing.h"
#include "exchange/sync_command.h"

/* Positive, and random so that it differs from other programs' tokens. */
static int64_t new_token(void) {
    enum { DIGITS = 15, HEXADECIMAL = 16 };
    char digits[DIGITS + 1];
    text_random_hex(digits, sizeof digits);
    return strtoll(digits, NULL, HEXADECIMAL) + 1;
}

/* A blocked server whose prefetch is used up would never receive the request, so it could not
 * refuse it. The caller does so in its place. */
static bool can_arrive(struct waiter *waiter, struct call_spec *spec, warren_error *error) {
    const struct field *chain = wait_chain_of(spec->arguments);
    const warren_rpc_client *client = waiter->client;
    const struct blocked_workers blocked = wait_chain_blocked_workers(chain, client->queue);
    waiter->blocks_a_server = blocked.count > 0;
    if (!blocked.count || !connection_is_up(&client->sender.node->connection))
        return true;
    spec->started = clock_now();
    struct deadlock_count count = {command_count_queue(client->queue),
                                   call_deadline(client, spec->options, spec->started)};
    for (;;) {
        struct answer queue;
        if (!sync_command_run_by(client->sender.node, &count.command, 1, count.deadline, &queue,
                                 NULL))
            return true;
        waiter->consumers = queue.consumers;
        if (queue.consumers > blocked.count || (!queue.messages && blocked.most_prefetch > 1))
            return true;
        if (deadlock_count_confirms(&count, queue.consumers, client->sender.process))
            return wait_chain_report_deadlock(chain, client->queue, 0, error);
        if (!warren_sleep(RECOUNT_PAUSE_MS, error))
            return false;
    }
}

static const struct field *chain_to_extend(const warren_call_options *options) {
    const struct field *chain = wait_chain_behind(warren_conversation_current());
    return chain || !options ? chain : wait_chain_behind(options->conversation);
}

static bool extend_chain(struct waiter *waiter, warren_rpc_client *client, struct call_spec *spec,
                         warren_error *error) {
    struct wait_chain_link link = {client->service, spec->operation ? spec->operation : ""};
    const struct field *earlier = chain_to_extend(spec->options);
    if (!task_current() && control_current()) {
        waiter->blocked = link.blocked = control_current();
        link.token = new_token();
        waiter->outer_token = atomic_exchange(&link.blocked->blocked_on, link.token);
    } else if (!earlier) {
        return true;
    }
    waiter->client = client;
    sender_ref(&client->sender);
    spec->arguments = message_for_sending(spec->arguments);
    outgoing_warn_of_header(client->sender.process, spec->arguments, HEADER_WAITING);
    wait_chain_write(spec->arguments, &link, earlier);
    return can_arrive(waiter, spec, error);
}

bool deadlock_begin_waiting(struct waiter *waiter, warren_rpc_client *client,
                            struct call_spec *spec, warren_error *error) {
    *waiter = (struct waiter){0};
    /* The call itself will report a missing client. A one-way call waits for no worker. */
    if (!client || (spec->options && spec->options->one_way))
        return true;
    if (future_may_wait(error) && extend_chain(waiter, client, spec, error))
        return true;
    warren_message_release(spec->arguments);
    return false;
}

void deadlock_watch(const struct waiter *waiter, struct call *call) {
    if (waiter->blocks_a_server)
        deadlock_probe_start(call, waiter->consumers);
}

void deadlock_end_waiting(const struct waiter *waiter) {
    if (waiter->blocked)
        atomic_store(&waiter->blocked->blocked_on, waiter->outer_token);
    if (waiter->client)
        sender_release(&waiter->client->sender);
}
