/* Running commands at the broker and waiting for the outcome. The I/O thread owns an inquiry until
 * its future is done. */
#include "exchange/inquiry.h"

#include "channel/script.h"
#include "core/container.h"
#include "core/error.h"
#include "dispatch/future.h"

struct inquiry {
    warren_future future;
    warren_node *node;
    instant deadline;
    struct work work;
    struct script script;
    struct command commands[];
};

static void destroy(warren_future *future) {
    struct inquiry *inquiry = CONTAINER_OF(future, struct inquiry, future);
    for (size_t i = 0; i < inquiry->script.count; i++)
        json_decref(inquiry->commands[i].arguments);
    node_release(inquiry->node);
    free(inquiry);
}

static void on_done(struct script *script, const warren_error *error) {
    struct inquiry *inquiry = CONTAINER_OF(script, struct inquiry, script);
    future_complete(&inquiry->future, NULL, error);
    warren_future_release(&inquiry->future);
}

static void begin(struct work *work) {
    struct inquiry *inquiry = CONTAINER_OF(work, struct inquiry, work);
    script_run(&inquiry->script, &inquiry->node->pool, inquiry->deadline);
}

bool inquire(warren_node *node, const struct command *commands, size_t count, struct answer *answer,
             warren_error *error) {
    static const struct future_type type = {.destroy = destroy};
    struct inquiry *inquiry = allocate(sizeof *inquiry + count * sizeof *commands, error);
    if (!inquiry)
        return false;
    *inquiry = (struct inquiry){
        .node = node_ref(node),
        .deadline = clock_after_ms(node->settings.timeout_ms),
        .work.run = begin,
        .script = {.commands = inquiry->commands, .count = count, .done = on_done},
    };
    for (size_t i = 0; i < count; i++) {
        inquiry->commands[i] = commands[i];
        json_incref(commands[i].arguments);
    }
    future_init(&inquiry->future, &type);
    warren_future_ref(&inquiry->future);
    if (!loop_post(&node->loop, &inquiry->work)) {
        warren_error closed;
        error_set(&closed, WARREN_CLOSED, "the node is closed");
        on_done(&inquiry->script, &closed);
    }
    /* The script keeps the deadline. */
    const bool succeeded = future_succeeds(&inquiry->future, error);
    if (succeeded && answer)
        *answer = inquiry->script.answer;
    warren_future_release(&inquiry->future);
    return succeeded;
}
