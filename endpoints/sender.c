/* What all sending endpoints share. The I/O thread owns the outbox; the rest is for any thread. */
#include "endpoints/sender.h"

#include "core/container.h"
#include "core/error.h"
#include "core/headers.h"
#include "dispatch/control.h"

struct sender *sender_ref(struct sender *sender) {
    refcount_add(&sender->refs);
    return sender;
}

void sender_release(struct sender *sender) {
    if (!refcount_drop(&sender->refs))
        return;
    warren_process *process = sender->process;
    gate_destroy(&sender->operations);
    gate_destroy(&sender->callbacks);
    sender->type->destroy(sender);
    process_release(process);
}

static void open_outbox(struct work *work) {
    struct sender *sender = CONTAINER_OF(work, struct sender, start);
    outbox_open(&sender->outbox, sender->node->publishing);
    sender->outbox.preparation = sender->preparation;
    sender->outbox.pack_limit = sender->pack_limit;
}

static void start(struct member *member) {
    struct sender *sender = CONTAINER_OF(member, struct sender, member);
    loop_post(&sender->node->loop, &sender->start);
}

static void close_outbox(void *argument) {
    struct sender *sender = argument;
    if (sender->is_closed)
        return;
    sender->is_closed = true;
    if (sender->type->end_operations)
        sender->type->end_operations(sender);
    outbox_close(&sender->outbox);
    if (sender->type->closed)
        sender->type->closed(sender);
}

static void take_close_step(struct member *member, enum close_step step, instant deadline) {
    struct sender *sender = CONTAINER_OF(member, struct sender, member);
    if (step == CLOSE_FLUSH && sender->type->flushes) {
        gate_shut(&sender->operations);
        gate_wait(&sender->operations, deadline);
    } else if (step == CLOSE_FINISH) {
        gate_shut(&sender->operations);
        gate_shut(&sender->callbacks);
        /* What another thread is submitting just now ends as soon as it reaches the I/O thread. */
        if (loop_call(&sender->node->loop, close_outbox, sender))
            gate_wait(&sender->operations, NEVER);
        if (!control_await_gate(sender->process, &sender->callbacks, deadline) &&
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
        .member = {.start = start, .close = take_close_step, .repeats_steps = true},
        .process = process_ref(process),
        .node = process->node,
        .start.run = open_outbox,
    };
    gate_init(&sender->operations);
    gate_init(&sender->callbacks);
}

bool sender_open(struct sender *sender, warren_error *error) {
    if (process_join(sender->process, &sender->member, error))
        return true;
    sender_release(sender);
    return false;
}

void sender_close(struct sender *sender) {
    process_close_member(sender->process, &sender->member);
}

warren_conversation *sender_conversation(const struct sender *sender, warren_conversation *named) {
    warren_conversation *conversation = named ? named : warren_conversation_current();
    return conversation ? conversation : sender->process->context;
}

bool sender_prepare(const struct sender *sender, const warren_envelope *envelope,
                    const warren_conversation *conversation, warren_error *error) {
    conversation_pass_on(conversation, envelope->message);
    if (!sender->process->is_basic)
        warren_message_set_header(envelope->message, HEADER_SENDER, sender->process->id);
    return intercept_and_seal(sender->process, envelope, error);
}

bool sender_submit(struct sender *sender, struct work *work, bool has_callback,
                   warren_error *error) {
    if (has_callback && !process_expect_callbacks(sender->process, error))
        return false;
    if (gate_enter(&sender->operations)) {
        if (!has_callback || gate_enter(&sender->callbacks)) {
            if (loop_post(&sender->node->loop, work))
                return true;
            if (has_callback)
                gate_leave(&sender->callbacks);
        }
        gate_leave(&sender->operations);
    }
    return error_set(error, WARREN_CLOSED, "the endpoint is closed");
}
