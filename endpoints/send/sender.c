/* What publishers and RPC clients share. The I/O thread owns the send queue. */
#include "endpoints/send/sender.h"

#include "core/container.h"
#include "core/error.h"
#include "dispatch/control.h"
#include "dispatch/task.h"

struct sender *sender_ref(struct sender *sender) {
    refcount_add(&sender->refs);
    return sender;
}

void sender_release(struct sender *sender) {
    if (!refcount_drop(&sender->refs))
        return;
    warren_process *process = sender->process;
    wait_group_destroy(&sender->operations);
    wait_group_destroy(&sender->callbacks);
    sender->type->destroy(sender);
    process_release(process);
}

static void open_send_queue(struct work *work) {
    struct sender *sender = CONTAINER_OF(work, struct sender, start);
    send_queue_open(&sender->send_queue, sender->node->publishing);
    sender->send_queue.declaration = sender->declaration;
    sender->send_queue.pack_limit = sender->pack_limit;
    sender->send_queue.lets_packs_fill = sender->lets_packs_fill;
    sender->send_queue.packs_show_headers = sender->packs_show_headers;
    sender->send_queue.finds_refused = sender->finds_refused;
}

static void start(struct handle *handle) {
    struct sender *sender = CONTAINER_OF(handle, struct sender, handle);
    loop_post(&sender->node->loop, &sender->start);
}

static void close_send_queue(void *argument) {
    struct sender *sender = argument;
    if (sender->is_closed)
        return;
    sender->is_closed = true;
    if (sender->type->end_operations)
        sender->type->end_operations(sender);
    send_queue_close(&sender->send_queue);
    if (sender->type->closed)
        sender->type->closed(sender);
}

static void take_close_step(struct handle *handle, enum close_step step, instant deadline) {
    struct sender *sender = CONTAINER_OF(handle, struct sender, handle);
    if (step == CLOSE_FLUSH && sender->flushed) {
        wait_group_close(sender->flushed);
        wait_group_wait(sender->flushed, deadline);
    } else if (step == CLOSE_FINISH) {
        wait_group_close(&sender->operations);
        wait_group_close(&sender->callbacks);
        /* An operation that another thread is submitting now fails when it reaches the I/O thread.
         */
        if (loop_call(&sender->node->loop, close_send_queue, sender))
            wait_group_wait(&sender->operations, NEVER);
        if (!control_await_group(sender->process, &sender->callbacks, deadline) &&
            !warren_process_is_current(sender->process))
            log_write(&sender->node->log, WARREN_LOG_WARNING, NULL,
                      "an endpoint was closed with callbacks still to run: process \"%s\" is busy",
                      sender->process->name);
    } else if (step == CLOSE_FREE) {
        sender_release(sender);
    }
}

void sender_init(struct sender *sender, warren_process *process, const struct sender_type *type) {
    *sender = (struct sender){
        .refs = {1},
        .type = type,
        .handle = {.start = start, .close = take_close_step, .repeats_steps = true},
        .process = process_ref(process),
        .node = process->node,
        .start.run = open_send_queue,
    };
    wait_group_init(&sender->operations);
    wait_group_init(&sender->callbacks);
}

bool sender_open(struct sender *sender, warren_error *error) {
    if (process_join(sender->process, &sender->handle, error))
        return true;
    sender_release(sender);
    return false;
}

void sender_close(struct sender *sender) {
    process_close_handle(sender->process, &sender->handle);
}

warren_conversation *sender_conversation(const struct sender *sender, warren_conversation *named) {
    warren_conversation *conversation = named ? named : warren_conversation_current();
    return conversation ? conversation : sender->process->context;
}

static bool post(const struct sender *sender, struct work *work, enum outcome_reader reader) {
    struct loop *loop = &sender->node->loop;
    if (reader == READ_BY_CALLER && !task_current())
        return loop_submit_before_wait(loop, work);
    /* Without sockets, this thread would send each message at once and leave none to pack. */
    return sender->pack_limit && !loop->sockets.count ? loop_submit(loop, work)
                                                      : loop_submit_or_run(loop, work);
}

bool sender_submit(struct sender *sender, struct work *work, enum outcome_reader reader,
                   warren_error *error) {
    const bool has_callback = reader == READ_BY_CALLBACK;
    if (!node_is_usable(sender->node, error) ||
        (has_callback && !process_expect_callbacks(sender->process, error)))
        return false;
    if (wait_group_enter(&sender->operations)) {
        if (!has_callback || wait_group_enter(&sender->callbacks)) {
            if (post(sender, work, reader))
                return true;
            if (has_callback)
                wait_group_leave(&sender->callbacks);
        }
        wait_group_leave(&sender->operations);
    }
    return error_set(error, WARREN_CLOSED, "the endpoint is closed");
}

void sender_backlog_add(struct sender *sender, size_t bytes) {
    sender->backlog.count++;
    if (bytes)
        sender->backlog.bytes += bytes;
}

void sender_backlog_remove(struct sender *sender, size_t bytes) {
    const size_t left = --sender->backlog.count;
    if (bytes)
        sender->backlog.bytes -= bytes;
    if (sender->type->backlog_shrank)
        sender->type->backlog_shrank(sender, bytes, left);
}

bool sender_backlog_applies(const struct sender *sender) {
    return !control_current() && !wait_group_is_closed(&sender->operations) &&
           control_is_driven(sender->process);
}
