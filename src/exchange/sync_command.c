/* Runs commands at the broker and waits for the outcome. The I/O thread owns the commands until
 * their future is done. */
#include "exchange/sync_command.h"

#include "channel/command_batch.h"
#include "core/container.h"
#include "core/error.h"
#include "dispatch/future.h"

struct sync_command {
    warren_future future;
    warren_node *node;
    instant deadline;
    struct work work;
    struct command_batch batch;
    struct command commands[];
};

static void destroy(warren_future *future) {
    struct sync_command *sync = CONTAINER_OF(future, struct sync_command, future);
    for (size_t i = 0; i < sync->batch.count; i++)
        json_decref(sync->commands[i].arguments);
    node_release(sync->node);
    free(sync);
}

static void on_done(struct command_batch *batch, const warren_error *error) {
    struct sync_command *sync = CONTAINER_OF(batch, struct sync_command, batch);
    future_complete(&sync->future, NULL, error);
    warren_future_release(&sync->future);
}

static void begin(struct work *work) {
    struct sync_command *sync = CONTAINER_OF(work, struct sync_command, work);
    command_batch_run(&sync->batch, &sync->node->pool, sync->deadline);
}

bool sync_command_run_by(warren_node *node, const struct command *commands, size_t count,
                         instant deadline, struct answer *answer, warren_error *error) {
    static const struct future_type type = {.destroy = destroy};
    struct sync_command *sync = node_is_usable(node, error)
                                    ? allocate(sizeof *sync + count * sizeof *commands, error)
                                    : NULL;
    if (!sync)
        return false;
    *sync = (struct sync_command){
        .node = node_ref(node),
        .deadline = clock_earlier(deadline, clock_after_ms(node->settings.timeout_ms)),
        .work.run = begin,
        .batch = {.commands = sync->commands, .count = count, .done = on_done},
    };
    for (size_t i = 0; i < count; i++) {
        sync->commands[i] = commands[i];
        json_incref(commands[i].arguments);
    }
    future_init(&sync->future, &type);
    warren_future_ref(&sync->future);
    if (!loop_post(&node->loop, &sync->work)) {
        warren_error closed;
        error_set(&closed, WARREN_CLOSED, "the node is closed");
        on_done(&sync->batch, &closed);
    }
    /* This wait ends, because the batch has a deadline. */
    const bool succeeded = future_succeeds(&sync->future, error);
    if (succeeded && answer)
        *answer = sync->batch.answer;
    warren_future_release(&sync->future);
    return succeeded;
}

bool sync_command_run(warren_node *node, const struct command *commands, size_t count,
                      struct answer *answer, warren_error *error) {
    return sync_command_run_by(node, commands, count, NEVER, answer, error);
}
