/* One call, from its request to its outcome. The caller's thread builds it; then the I/O thread
 * owns it until its future is done. */
#include "endpoints/rpc/client/call.h"

#include "core/block_cache.h"
#include "core/container.h"
#include "core/error.h"
#include "endpoints/dialects/failure.h"
#include "endpoints/rpc/client/call_request.h"
#include "endpoints/rpc/client/deadlock_probe.h"
#include "endpoints/rpc/server/request.h"
#include "endpoints/security/interceptors.h"

#include <inttypes.h>
#include <string.h>

static struct call *call_of(warren_future *future) {
    return CONTAINER_OF(future, struct call, completion.future);
}

static void destroy(warren_future *future) {
    struct call *call = call_of(future);
    if (call->type->destroy)
        call->type->destroy(call);
    warren_future_release(call->cancellation);
    warren_message_release(call->send.message);
    translated_reply_destroy(&call->translated);
    completion_destroy(&call->completion);
    block_free(call, call->block_size);
}

/* ---- On whichever thread reads the outcome ---- */

bool call_admit_reply(const struct call *call, warren_message **reply, warren_error *error) {
    const struct sender *sender = &call->client->sender;
    const warren_envelope envelope = {
        .kind = is_failure(*reply) ? WARREN_FAILURE_REPLY : WARREN_REPLY,
        .destination = call->client->service,
        .operation = call->operation,
    };
    /* A reply in a dialect is signed as it is on the wire, and without the operation. */
    warren_envelope as_sent = envelope;
    as_sent.message = call->translated.wire;
    if (as_sent.message)
        as_sent.operation = NULL;
    if (message_check(*reply, sender->node->settings.max_body_size, error) &&
        intercept_verify(sender->process, as_sent, sender->node->settings.inflates, reply, error) &&
        intercept_verified(sender->process, envelope, reply, error))
        return true;
    failure_blame_reply(error);
    return error_prefix(error, "the reply was refused");
}

static void read_reply(warren_future *future) {
    if (!future->result || call_of(future)->is_one_way)
        return;
    warren_error error;
    if (!call_admit_reply(call_of(future), &future->result, &error)) {
        warren_message_release(future->result);
        future->result = NULL;
    } else if (is_failure(future->result)) {
        failure_to_error(future->result, &error);
    } else {
        return;
    }
    future->error = error_clone(&error);
}

/* ---- On the I/O thread ---- */

/* A callback or a future may keep the call for long, and neither needs the request. */
static void release_request_if_unused(struct call *call) {
    if (call->is_in_flight || call->is_in_send_queue)
        return;
    warren_message_release(call->send.message);
    call->send.message = NULL;
}

static void leave_send_queue(struct call *call) {
    call->is_in_send_queue = false;
    release_request_if_unused(call);
    warren_future_release(call_future(call));
}

/* Takes `reply`, and drops the reference that the I/O thread has had since the call's submission.
 */
static void complete(struct call *call, warren_message *reply, const warren_error *error) {
    struct sender *sender = &call->client->sender;
    const unsigned in_flight = call->client->call_count--;
    if (sender->pack_limit && reply && !call->is_one_way)
        pack_size_note_end(call->client, in_flight);
    const bool has_failed = error || (reply && is_failure(reply));
    measure_end(&call->measure, sender->meter, call->operation, 1, has_failed);
    span_end(&call->span, has_failed, reply, error);
    completion_finish(&call->completion, reply, error);
    release_request_if_unused(call);
    if (call->is_one_way)
        wait_group_leave(&call->client->one_way_calls);
    wait_group_leave(&sender->operations);
    warren_future_release(call_future(call));
}

void call_end(struct call *call, warren_message *reply, const warren_error *error) {
    warren_rpc_client *client = call->client;
    call->is_in_flight = false;
    LIST_REMOVE(call, link);
    if (!call->is_one_way)
        reply_queue_forget(client->replies, &call->awaited);
    timer_clear(&client->sender.node->loop.timers, &call->timer);
    if (call->is_in_send_queue && send_queue_withdraw(&client->sender.send_queue, &call->send))
        leave_send_queue(call);
    if (call->cancellation)
        future_unwatch(call->cancellation, &call->on_cancellation);
    if (call->probe)
        deadlock_probe_end(call->probe);
    if (call->type->ended)
        call->type->ended(call);
    complete(call, reply, error);
}

void call_abandon(struct call *call, const warren_error *error) {
    warren_error uncertain;
    if (!call->is_one_way) {
        cancel_notice_add(call);
    } else if (call->send.was_published) {
        error_set(&uncertain, WARREN_UNCERTAIN, "the broker may or may not have the request: %s",
                  error->message);
        error = &uncertain;
    }
    call_end(call, NULL, error);
}

static void take_reply(struct call *call, warren_message *reply) {
    if (call->type->replied)
        call->type->replied(call, reply);
    else
        call_end(call, warren_message_ref(reply), NULL);
}

static void on_reply(struct awaited_reply *awaited, const struct arrival *reply) {
    struct call *call = CONTAINER_OF(awaited, struct call, awaited);
    warren_message *outcome = NULL;
    warren_error error;
    if (!dialect_is_set(&call->client->dialect))
        take_reply(call, reply->message);
    else if (!call_translate_reply(call, reply, &outcome, &error))
        call_abandon(call, &error);
    else if (outcome)
        take_reply(call, outcome);
    warren_message_release(outcome);
}

static void on_refused(struct call *call, const warren_error *error) {
    warren_error unknown;
    if (call->send.was_returned && error->kind == WARREN_NOT_FOUND) {
        /* A queue that the client creates may have been deleted since. */
        if (call->client->destination.declaration.queue[0])
            send_queue_declare_again(&call->client->sender.send_queue);
        destination_explain_return(call, &unknown);
        error = &unknown;
    }
    if (call->type->refused)
        call->type->refused(call, error);
    else
        call_end(call, NULL, error);
}

static void end_one_way(struct call *call) {
    warren_message *empty = message_new(0);
    message_seal(empty);
    call_end(call, empty, NULL);
}

static void on_sent(struct send *send, const warren_error *error) {
    struct call *call = CONTAINER_OF(send, struct call, send);
    call->is_in_send_queue = false;
    if (call->is_in_flight && error)
        on_refused(call, error);
    else if (call->is_in_flight && call->is_one_way)
        end_one_way(call);
    leave_send_queue(call);
}

void call_send(struct call *call) {
    call->is_held = !call->is_one_way && !reply_queue_ensure_ready(call->client->replies);
    if (call->is_held)
        return;
    if (call->is_one_way)
        destination_prepare_one_way(call);
    call->send.sequence = 0;
    call->send.was_returned = call->send.never_resend = call->send.is_withdrawn = false;
    call->is_in_send_queue = true;
    warren_future_ref(call_future(call));
    send_queue_add(&call->client->sender.send_queue, &call->send);
}

static void fail_for_reply_queue(struct call *call, const warren_error *cause, bool may_retry) {
    warren_error error = *cause;
    if (call->send.was_published)
        error_set(&error, WARREN_UNCERTAIN, "%s", cause->message);
    error_prefix(&error, "%s%s%s", call->client->service, *call->operation ? "." : "",
                 call->operation);
    call->is_held = false;
    if (may_retry && call->type->refused)
        call->type->refused(call, &error);
    else
        call_abandon(call, &error);
}

static void on_reply_queue(struct awaited_reply *awaited, enum reply_queue_event event,
                           const warren_error *cause) {
    struct call *call = CONTAINER_OF(awaited, struct call, awaited);
    /* A request that has yet to be sent, or sent again, goes back to waiting for the queue. */
    if (event != REPLY_QUEUE_READY && call->is_in_send_queue && !call->send.sequence) {
        send_queue_withdraw(&call->client->sender.send_queue, &call->send);
        leave_send_queue(call);
        call_send(call);
    }
    const bool is_unsent = call->is_held || !call->send.was_published;
    if (event == REPLY_QUEUE_READY && call->is_held)
        call_send(call);
    else if (event == REPLY_QUEUE_REPLACED)
        fail_for_reply_queue(call, cause, false);
    else if (event == REPLY_QUEUE_DELETED && !is_unsent)
        fail_for_reply_queue(call, cause, true);
    /* After a passing refusal, a reply still waits in the queue for the next consumer. */
    else if (event == REPLY_QUEUE_REFUSED && (is_unsent || !cause->retryable))
        fail_for_reply_queue(call, cause, cause->retryable);
}

void call_time_out(struct call *call) {
    const struct sender *sender = &call->client->sender;
    const int64_t waited_ms = (call->deadline - call->started) / NS_PER_MS;
    warren_error error;
    if (call->send.was_published && !call->is_one_way)
        error_set(&error, WARREN_TIMEOUT, "no reply within %" PRId64 " ms%s", waited_ms,
                  connection_is_up(&sender->node->connection) ? "" : ", and the broker is away");
    else
        send_queue_explain_delay(&sender->send_queue, &call->send, &error);
    error_prefix(&error, "%s%s%s", call->client->service, *call->operation ? "." : "",
                 call->operation);
    call_end(call, NULL, &error);
}

static void on_timer(struct timer *timer) {
    struct call *call = CONTAINER_OF(timer, struct call, timer);
    if (call->type->timer_expired)
        call->type->timer_expired(call);
    else
        call_time_out(call);
}

static void report_closed(warren_error *error) {
    error_set(error, WARREN_CLOSED, "the client was closed before the reply came");
}

void calls_end_all(warren_rpc_client *client) {
    warren_error closed;
    report_closed(&closed);
    while (!LIST_EMPTY(&client->calls))
        call_abandon(LIST_FIRST(&client->calls), &closed);
    cancel_notice_send(client);
}

static void start(struct work *work) {
    struct call *call = CONTAINER_OF(work, struct call, completion.work);
    warren_rpc_client *client = call->client;
    measure_begin(&call->measure, client->sender.meter);
    warren_error error;
    if (client->sender.is_closed)
        report_closed(&error);
    if (client->sender.is_closed ||
        (!call->is_one_way && !reply_queue_await(client->replies, &call->awaited, &error))) {
        complete(call, NULL, &error);
        return;
    }
    call->is_in_flight = true;
    LIST_INSERT_HEAD(&client->calls, call, link);
    timer_set(&client->sender.node->loop.timers, &call->timer, call->deadline);
    if (call->cancellation)
        future_watch(call->cancellation, &call->on_cancellation);
    if (call->type->start)
        call->type->start(call);
    else
        call_send(call);
}

static void on_cancel(struct work *work) {
    struct call *call = CONTAINER_OF(work, struct call, cancel);
    warren_error cancelled;
    report_cancelled(&cancelled);
    if (call->is_in_flight)
        call_abandon(call, &cancelled);
    warren_future_release(call_future(call));
}

/* ---- On whichever thread cancels ---- */

static void cancel(warren_future *future) {
    struct call *call = call_of(future);
    if (atomic_exchange(&call->is_cancelling, true))
        return;
    warren_future_ref(future);
    if (!loop_post(call_loop(call), &call->cancel))
        warren_future_release(future);
}

static void on_request_cancelled(struct watcher *on_cancellation) {
    struct call *call = CONTAINER_OF(on_cancellation, struct call, on_cancellation);
    if (cancellation_has_come(call->cancellation))
        cancel(call_future(call));
}

/* ---- On the caller's thread ---- */

/* Adds the call to `call_count` even if it fails. */
static bool count_call(warren_rpc_client *client, bool is_blocking, warren_error *error) {
    /* A call leaves `call_count` before it joins the backlog. Read in this order, it is never
     * counted twice. */
    const size_t waiting = is_blocking ? 0 : atomic_load(&client->sender.backlog.count);
    const unsigned in_flight = ++client->call_count;
    if (in_flight > client->max_calls)
        return error_set(error, WARREN_FULL, "%u calls to \"%s\" are in flight, which is the limit",
                         client->max_calls, client->service);
    if (in_flight + waiting > client->max_calls && sender_backlog_applies(&client->sender))
        return error_set(
            error, WARREN_FULL,
            "the limit of %u calls to \"%s\" is reached: %zu callbacks wait for process \"%s\"",
            client->max_calls, client->service, waiting, client->sender.process->name);
    return true;
}

static enum outcome_reader reader_of(const struct call_spec *spec) {
    if (spec->callback)
        return READ_BY_CALLBACK;
    return spec->is_blocking ? READ_BY_CALLER : READ_LATER;
}

static bool post_to_io_thread(struct call *call, const struct call_spec *spec,
                              warren_error *error) {
    warren_rpc_client *client = call->client;
    if (call->is_one_way && !wait_group_enter(&client->one_way_calls))
        return error_set(error, WARREN_CLOSED, "the endpoint is closed");
    warren_future_ref(call_future(call));
    if (count_call(client, spec->is_blocking, error) &&
        sender_submit(&client->sender, &call->completion.work, reader_of(spec), error))
        return true;
    client->call_count--;
    if (call->is_one_way)
        wait_group_leave(&client->one_way_calls);
    warren_future_release(call_future(call));
    return false;
}

struct call *call_new(warren_rpc_client *client, const struct call_type *type,
                      const struct call_spec *spec, warren_error *error) {
    static const struct future_type one_reply = {
        .cancel = cancel,
        .refine = read_reply,
        .on_continuation = completion_on_continuation,
        .destroy = destroy,
    };
    static const struct future_type many_replies = {.cancel = cancel, .destroy = destroy};
    /* call_submit refuses a name that is missing or too long. */
    const size_t name_length = spec->operation ? strnlen(spec->operation, WARREN_NAME_MAX) : 0;
    const size_t size = type->size + name_length + 1;
    struct call *call = client ? block_allocate(size) : NULL;
    if (!call) {
        if (handle_given(client, "client", error))
            error_no_memory(error);
        warren_message_release(spec->arguments);
        return NULL;
    }
    char *operation = (char *)call + type->size;
    *call = (struct call){
        .type = type,
        .client = client,
        .operation = operation,
        .block_size = size,
        .cancel.run = on_cancel,
        .on_cancellation.notify = on_request_cancelled,
        .send = {{client->destination.declaration.exchange, client->destination.key},
                 message_for_sending(spec->arguments),
                 true,
                 on_sent},
        .awaited = {.arrived = on_reply, .notify = on_reply_queue},
        .timer.expired = on_timer,
    };
    memset(call + 1, 0, size - sizeof *call);
    if (name_length)
        memcpy(operation, spec->operation, name_length);
    completion_init(&call->completion, &client->sender,
                    type->reads_replies ? &many_replies : &one_reply);
    call->completion.callback = spec->callback;
    call->completion.state = spec->state;
    call->completion.work.run = start;
    return call;
}

bool call_submit(struct call *call, const struct call_spec *spec, warren_error *error) {
    if (call_write_request(call, spec, error) && post_to_io_thread(call, spec, error))
        return true;
    span_end(&call->span, true, NULL, error);
    warren_future_release(call_future(call));
    return false;
}
