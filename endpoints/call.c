/* One call, from its request to its outcome. The caller's thread builds it; then the I/O thread
 * owns it until its future is done. */
#include "endpoints/call.h"

#include "core/container.h"
#include "core/error.h"
#include "core/headers.h"
#include "dispatch/future.h"
#include "endpoints/failure.h"

#include <inttypes.h>

struct call {
    warren_future future; /* Counts the references. */
    warren_rpc_client *client;
    warren_result_callback *callback;
    void *state;
    warren_conversation *conversation; /* The one that the callback runs in. */
    struct work work;                  /* To the I/O thread, and later to the callback. */
    struct work cancel;
    instant started;
    instant deadline;

    bool is_in_flight;
    bool is_in_outbox;
    struct send send;
    struct awaited_reply awaited;
    struct alarm alarm;
    struct measure measure;
    struct span *span;
    LIST_ENTRY(call) link;
};

static struct call *call_of(warren_future *future) {
    return CONTAINER_OF(future, struct call, future);
}

static const char *operation_of(const struct call *call) {
    return call->send.message->properties[PROPERTY_TYPE];
}

static void destroy(warren_future *future) {
    struct call *call = call_of(future);
    warren_message_release(call->send.message);
    warren_conversation_release(call->conversation);
    sender_release(&call->client->sender);
    free(call);
}

/* ---- On whichever thread reads the outcome ---- */

static void read_reply(warren_future *future) {
    if (!future->result)
        return;
    const struct call *call = call_of(future);
    const struct sender *sender = &call->client->sender;
    const warren_envelope envelope = {
        .kind = is_failure(future->result) ? WARREN_FAILURE : WARREN_REPLY,
        .destination = call->client->service,
        .operation = operation_of(call),
    };
    warren_error error;
    if (!message_check(future->result, sender->node->settings.max_body_size, &error) ||
        !intercept_inbound(sender->process, envelope, &future->result, &error)) {
        failure_blame_reply(&error);
        error_prefix(&error, "the reply was refused");
        warren_message_release(future->result);
        future->result = NULL;
    } else if (envelope.kind == WARREN_FAILURE) {
        failure_to_error(future->result, &error);
    } else {
        return;
    }
    future->error = error_clone(&error);
}

static void run_callback(struct work *work) {
    struct call *call = CONTAINER_OF(work, struct call, work);
    warren_conversation *outer = conversation_swap(call->conversation);
    const warren_error *error = future_outcome(&call->future);
    call->callback(call->future.result, error, call->state);
    conversation_swap(outer);
    gate_leave(&call->client->sender.callbacks);
    warren_future_release(&call->future);
}

/* ---- On the I/O thread ---- */

static void leave_outbox(struct call *call) {
    call->is_in_outbox = false;
    warren_future_release(&call->future);
}

/* Takes `reply`, and drops the reference that the call has had since it was submitted. */
static void hand_on(struct call *call, warren_message *reply, const warren_error *error) {
    struct sender *sender = &call->client->sender;
    call->client->call_count--;
    const bool has_failed = error || (reply && is_failure(reply));
    measure_end(&call->measure, sender->meter, operation_of(call), 1, has_failed);
    span_end(&call->span, has_failed, reply, error);
    future_complete(&call->future, reply, error);
    if (call->callback) {
        call->work.run = run_callback;
        warren_future_ref(&call->future);
        if (!process_post(sender->process, &call->work))
            warren_future_release(&call->future);
    }
    gate_leave(&sender->operations);
    warren_future_release(&call->future);
}

static void end(struct call *call, warren_message *reply, const warren_error *error) {
    warren_rpc_client *client = call->client;
    call->is_in_flight = false;
    LIST_REMOVE(call, link);
    replies_forget(client->replies, &call->awaited);
    alarm_clear(&client->sender.node->loop.alarms, &call->alarm);
    if (call->is_in_outbox && outbox_withdraw(&client->sender.outbox, &call->send))
        leave_outbox(call);
    hand_on(call, reply, error);
}

static void on_reply(struct awaited_reply *awaited, warren_message *reply) {
    end(CONTAINER_OF(awaited, struct call, awaited), warren_message_ref(reply), NULL);
}

static void on_sent(struct send *send, const warren_error *error) {
    struct call *call = CONTAINER_OF(send, struct call, send);
    call->is_in_outbox = false;
    if (call->is_in_flight && error && send->was_returned) {
        warren_error unknown;
        error_set(&unknown, WARREN_NOT_FOUND, "there is no service \"%s\" in the space \"%s\"",
                  call->client->service, call->client->sender.node->settings.space);
        end(call, NULL, &unknown);
    } else if (call->is_in_flight && error) {
        end(call, NULL, error);
    }
    leave_outbox(call);
}

static void on_deadline(struct alarm *alarm) {
    struct call *call = CONTAINER_OF(alarm, struct call, alarm);
    const struct sender *sender = &call->client->sender;
    const int64_t waited_ms = (call->deadline - call->started) / NS_PER_MS;
    warren_error error;
    if (call->send.was_published)
        error_set(&error, WARREN_TIMEOUT, "no reply within %" PRId64 " ms%s", waited_ms,
                  connection_is_up(&sender->node->connection) ? "" : ", and the broker is away");
    else
        outbox_explain_delay(&sender->outbox, &call->send, &error);
    error_prefix(&error, "%s.%s", call->client->service, operation_of(call));
    end(call, NULL, &error);
}

static void report_closed(warren_error *error) {
    error_set(error, WARREN_CLOSED, "the client was closed before the reply came");
}

void calls_end_all(warren_rpc_client *client) {
    warren_error closed;
    report_closed(&closed);
    while (!LIST_EMPTY(&client->calls))
        end(LIST_FIRST(&client->calls), NULL, &closed);
}

static void take_off(struct work *work) {
    struct call *call = CONTAINER_OF(work, struct call, work);
    warren_rpc_client *client = call->client;
    measure_begin(&call->measure, client->sender.meter);
    warren_error error;
    if (client->sender.is_closed)
        report_closed(&error);
    if (client->sender.is_closed || !replies_await(client->replies, &call->awaited, &error)) {
        hand_on(call, NULL, &error);
        return;
    }
    call->is_in_flight = call->is_in_outbox = true;
    warren_future_ref(&call->future);
    LIST_INSERT_HEAD(&client->calls, call, link);
    alarm_set(&client->sender.node->loop.alarms, &call->alarm, call->deadline);
    outbox_add(&client->sender.outbox, &call->send);
}

static void on_cancel(struct work *work) {
    struct call *call = CONTAINER_OF(work, struct call, cancel);
    if (call->is_in_flight)
        end(call, NULL, NULL);
    warren_future_release(&call->future);
}

/* ---- On the caller's thread ---- */

static void cancel(warren_future *future) {
    struct call *call = call_of(warren_future_ref(future));
    if (!loop_post(&call->client->sender.node->loop, &call->cancel))
        warren_future_release(future);
}

static bool set_deadline(struct call *call, const warren_call_options *options,
                         const warren_conversation *parent, warren_error *error) {
    const warren_rpc_client *client = call->client;
    call->started = clock_now();
    call->deadline = clock_earlier(
        clock_add_ms(call->started, options->timeout_ms ? options->timeout_ms : client->timeout_ms),
        parent ? parent->deadline : NEVER);
    if (call->deadline <= call->started)
        return error_set(error, WARREN_TIMEOUT, "%s.%s: the conversation's deadline has passed",
                         client->service, operation_of(call));
    /* Rounded up twice, so that the worker never gives up before the caller has. */
    const int64_t ms = (call->deadline - call->started - 1) / NS_PER_MS + 1;
    warren_message_set_header_integer(call->send.message, HEADER_REPLY_BY,
                                      clock_epoch_ms() + 1 + ms);
    if (client->expire_in_queue) {
        char expiration[sizeof "4294967295"];
        text_format(expiration, sizeof expiration, "%" PRId64, ms);
        message_set_text(call->send.message, PROPERTY_EXPIRATION, expiration);
    }
    return true;
}

static bool write_request(struct call *call, const struct call_order *order, warren_error *error) {
    static const warren_call_options defaults;
    const warren_call_options *options = order->options ? order->options : &defaults;
    warren_rpc_client *client = call->client;
    warren_message *request = call->send.message;
    if (!options_known(options, error) || !name_check(order->operation, "operation", error))
        return false;
    if (!message_set_text(request, PROPERTY_TYPE, order->operation))
        return message_check(request, 0, error);
    warren_conversation *parent = sender_conversation(&client->sender, options->conversation);
    if (order->callback && parent != client->sender.process->context)
        call->conversation = warren_conversation_ref(parent);
    replies_address(client->replies, &call->awaited, request);
    const warren_envelope envelope = {WARREN_REQUEST, client->service, order->operation, request};
    call->span = span_send(client->sender.process, &envelope, parent);
    return set_deadline(call, options, parent, error) &&
           sender_prepare(&client->sender, &envelope, parent, error);
}

static bool submit(struct call *call, warren_error *error) {
    warren_rpc_client *client = call->client;
    warren_future_ref(&call->future);
    if (++client->call_count > client->max_calls)
        error_set(error, WARREN_FULL, "%u calls to \"%s\" are in flight, which is the limit",
                  client->max_calls, client->service);
    else if (sender_submit(&client->sender, &call->work, call->callback != NULL, error))
        return true;
    client->call_count--;
    warren_future_release(&call->future);
    return false;
}

warren_future *call_start(warren_rpc_client *client, const struct call_order *order,
                          warren_error *error) {
    static const struct future_type type = {
        .cancel = cancel, .refine = read_reply, .destroy = destroy};
    struct call *call =
        handle_given(client, "client", error) ? allocate(sizeof *call, error) : NULL;
    if (!call) {
        warren_message_release(order->arguments);
        return NULL;
    }
    sender_ref(&client->sender);
    *call = (struct call){
        .client = client,
        .callback = order->callback,
        .state = order->state,
        .work.run = take_off,
        .cancel.run = on_cancel,
        .send = {{"", client->queue}, message_for_sending(order->arguments), true, on_sent},
        .awaited.arrived = on_reply,
        .alarm.ring = on_deadline,
    };
    future_init(&call->future, &type);
    if (write_request(call, order, error) && submit(call, error))
        return &call->future;
    span_end(&call->span, true, NULL, error);
    warren_future_release(&call->future);
    return NULL;
}
