/* Working on a running listener's queue, from any thread but the I/O thread. */
#include "endpoints/receive/listener_queue.h"

#include "channel/broker_error.h"
#include "core/container.h"
#include "core/error.h"
#include "dispatch/future.h"
#include "exchange/queue.h"
#include "exchange/sync_command.h"

#include <string.h>

struct change {
    warren_node *node;
    struct consumer *consumer;
    struct declaration_list declarations;
    bool is_offline; /* The caller is told of success at once. */
};

static void on_changed(void *future, const warren_error *error) {
    future_complete(future, NULL, error);
    warren_future_release(future);
}

static void hand_over(void *argument) {
    struct change *change = argument;
    change->is_offline = !connection_is_up(&change->node->connection);
    for (struct declaration *declaration = NULL;
         (declaration = declaration_list_take(&change->declarations));) {
        declaration->prepares_next = !TAILQ_EMPTY(&change->declarations);
        declaration->is_promised = change->is_offline;
        warren_future_ref(declaration->waiter);
        consumer_change(change->consumer, declaration);
    }
}

static bool await_change(const warren_node *node, warren_future *done, warren_error *error) {
    if (future_await(done, clock_after_ms(node->settings.timeout_ms)))
        return future_succeeds(done, error);
    return future_may_wait(error) &&
           error_set(error, WARREN_UNCERTAIN,
                     "the broker has not answered; the change applies as soon as it does");
}

static bool run_change(warren_node *node, struct consumer *consumer, const struct command *commands,
                       size_t count, bool was_probed, warren_error *error) {
    struct change change = {node, consumer, TAILQ_HEAD_INITIALIZER(change.declarations)};
    warren_future *done = warren_future_new(error);
    bool is_changed = done != NULL;
    for (size_t i = 0; i < count && is_changed; i++)
        is_changed = declaration_list_add(&change.declarations, &commands[i], error);
    if (is_changed) {
        struct declaration *last = TAILQ_LAST(&change.declarations, declaration_list);
        last->done = on_changed;
        last->waiter = done;
        last->attempt.probe = was_probed ? PROBE_NOT_NEEDED : PROBE_NEEDED;
        is_changed = node_call(node, hand_over, &change, error) &&
                     (change.is_offline || await_change(node, done, error));
    }
    declaration_list_clear(&change.declarations);
    warren_future_release(done);
    return is_changed;
}

bool change_declarations(warren_node *node, struct consumer *consumer,
                         const struct command *commands, size_t count, warren_error *error) {
    return run_change(node, consumer, commands, count, false, error);
}

struct naming {
    const warren_listener *listener;
    char queue[NAME_SIZE];
    bool must_keep_channel;
};

/* The I/O thread may rename the queue. */
static void copy_queue_name(void *argument) {
    struct naming *naming = argument;
    memcpy(naming->queue, naming->listener->consumer.queue, NAME_SIZE);
    naming->must_keep_channel = naming->listener->consumer.cancel_guard.forbids;
}

/* A refusal closes a channel. On the consumer's own it takes the deliveries along, and perhaps an
 * auto-delete queue. So whatever may well be refused is tried on a pooled channel first. */
static bool try_on_pool(warren_listener *listener, const struct command *exchange,
                        const struct command *binding, bool *was_tried, warren_error *error) {
    struct naming naming = {listener};
    loop_call(&listener->node->loop, copy_queue_name, &naming);
    struct command commands[] = {*exchange, *binding};
    memcpy(commands[1].queue, naming.queue, NAME_SIZE);
    const size_t first = command_binds(binding) ? 0 : 1;
    *was_tried = naming.must_keep_channel || binding->requirement || binding->arguments;
    const size_t end = *was_tried ? LENGTH_OF(commands) : 1;
    warren_error failure;
    if (first == end ||
        sync_command_run(listener->node, &commands[first], end - first, NULL, &failure))
        return true;
    /* The consumer is about to declare its queue again, and makes the change after that. */
    *was_tried = false;
    return broker_error_is_missing_queue(&failure) || error_copy(error, &failure);
}

bool listener_change_binding(warren_listener *listener, const struct command *exchange,
                             const struct command *binding, warren_error *error) {
    const struct command commands[] = {*exchange, *binding};
    const size_t first = command_binds(binding) ? 0 : 1;
    bool was_tried = false;
    listener_ref(listener);
    const bool is_changed = (!connection_is_up(&listener->node->connection) ||
                             try_on_pool(listener, exchange, binding, &was_tried, error)) &&
                            run_change(listener->node, &listener->consumer, &commands[first],
                                       LENGTH_OF(commands) - first, was_tried, error);
    listener_release(listener);
    return is_changed;
}

bool warren_listener_get_stats(warren_listener *listener, warren_queue_stats *stats,
                               warren_error *error) {
    if (!handle_given(listener, "listener", error))
        return false;
    struct naming naming = {listener};
    loop_call(&listener->node->loop, copy_queue_name, &naming);
    return queue_count(listener->node, naming.queue, stats, error);
}
