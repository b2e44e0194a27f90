/* Reports the outcome of a call or a publication. The I/O thread owns a completion until it is
 * finished, and then the control thread runs its callback. */
#include "endpoints/send/completion.h"

#include "core/container.h"
#include "core/error.h"

void completion_init(struct completion *completion, struct sender *sender,
                     const struct future_type *type) {
    *completion = (struct completion){.sender = sender_ref(sender)};
    future_init(&completion->future, type);
    completion->future.completer = &sender->node->loop;
}

void completion_destroy(struct completion *completion) {
    warren_conversation_release(completion->conversation);
    sender_release(completion->sender);
}

static size_t bytes_held(const struct completion *completion) {
    const warren_future *future = &completion->future;
    return completion->failed_size && future->error && future->result ? completion->failed_size : 0;
}

/* The outcome counts once, however many readers wait. */
void completion_note_reader(struct completion *completion, bool is_waiting) {
    if (is_waiting && completion->waiting_readers++ == 0)
        sender_backlog_add(completion->sender, bytes_held(completion));
    else if (!is_waiting && --completion->waiting_readers == 0)
        sender_backlog_remove(completion->sender, bytes_held(completion));
}

/* The sender cannot tell whether another process will ever run, so it does not wait for one. */
void completion_on_continuation(warren_future *future, const warren_process *process,
                                bool is_waiting) {
    struct completion *completion = CONTAINER_OF(future, struct completion, future);
    if (process == completion->sender->process)
        completion_note_reader(completion, is_waiting);
}

static void run_callback(struct work *work) {
    struct completion *completion = CONTAINER_OF(work, struct completion, work);
    /* This comes first, because the callback may tell another thread that there is room. */
    sender_backlog_remove(completion->sender, bytes_held(completion));
    warren_conversation *outer = conversation_swap(completion->conversation);
    const warren_error *error = future_outcome(&completion->future);
    completion->callback(completion->future.result, error, completion->state);
    conversation_swap(outer);
    wait_group_leave(&completion->sender->callbacks);
    warren_future_release(&completion->future);
}

void completion_finish(struct completion *completion, warren_message *result,
                       const warren_error *error) {
    warren_future *future = &completion->future;
    if (!completion->callback) {
        future_complete(future, result, error);
        return;
    }
    /* Nobody watches this future, so it needs no lock. */
    future->result = result;
    future->error = error ? error_clone(error) : NULL;
    atomic_store_explicit(&future->is_done, true, memory_order_release);
    sender_backlog_add(completion->sender, bytes_held(completion));
    completion->work.run = run_callback;
    warren_future_ref(future);
    if (!process_post(completion->sender->process, &completion->work))
        warren_future_release(future);
}
