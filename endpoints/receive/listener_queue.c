/* Working on a running listener's queue, from any thread but the I/O thread. */
#include "endpoints/receive/listener_queue.h"

#include "core/error.h"
#include "dispatch/future.h"
#include "exchange/queue.h"

#include <string.h>

struct change {
    warren_listener *listener;
    struct declaration_list declarations;
    bool is_offline; /* The caller is told of success at once. */
};

static void on_changed(void *future, const warren_error *error) {
    future_complete(future, NULL, error);
    warren_future_release(future);
}

static void hand_over(void *argument) {
    struct change *change = argument;
    change->is_offline = !connection_is_up(&change->listener->node->connection);
    for (struct declaration *declaration = NULL;
         (declaration = declaration_list_take(&change->declarations));) {
        declaration->prepares_next = !TAILQ_EMPTY(&change->declarations);
        declaration->is_promised = change->is_offline;
        warren_future_ref(declaration->waiter);
        consumer_change(&change->listener->consumer, declaration);
    }
}

static bool await_change(const warren_node *node, warren_future *done, warren_error *error) {
    if (future_await(done, clock_after_ms(node->settings.timeout_ms)))
        return future_succeeds(done, error);
    return future_may_wait(error) &&
           error_set(error, WARREN_UNCERTAIN,
                     "the broker has not answered; the change applies as soon as it does");
}

bool listener_change(warren_listener *listener, const struct command *commands, size_t count,
                     warren_error *error) {
    struct change change = {listener, TAILQ_HEAD_INITIALIZER(change.declarations)};
    warren_future *done = warren_future_new(error);
    bool is_changed = done != NULL;
    for (size_t i = 0; i < count && is_changed; i++)
        is_changed = declaration_list_add(&change.declarations, &commands[i], error);
    if (is_changed) {
        struct declaration *last = TAILQ_LAST(&change.declarations, declaration_list);
        last->done = on_changed;
        last->waiter = done;
        is_changed = node_call(listener->node, hand_over, &change, error) &&
                     (change.is_offline || await_change(listener->node, done, error));
    }
    declaration_list_clear(&change.declarations);
    warren_future_release(done);
    return is_changed;
}

struct naming {
    const warren_listener *listener;
    char queue[NAME_SIZE];
};

/* The I/O thread may rename the queue. */
static void copy_queue_name(void *argument) {
    struct naming *naming = argument;
    memcpy(naming->queue, naming->listener->consumer.queue, NAME_SIZE);
}

bool warren_listener_get_stats(warren_listener *listener, warren_queue_stats *stats,
                               warren_error *error) {
    if (!handle_given(listener, "listener", error))
        return false;
    struct naming naming = {listener};
    loop_call(&listener->node->loop, copy_queue_name, &naming);
    return queue_count(listener->node, naming.queue, stats, error);
}
