/* Tells a caller that suspects a deadlock whether this server can make progress. The I/O thread
 * answers, since the control thread may be blocked. */
#include "endpoints/rpc/server/probe_answer.h"

#include "endpoints/dialects/warren.h"
#include "endpoints/rpc/server/stage_deadlock.h"
#include "endpoints/rpc/server/wait_chain.h"

#include <string.h>

/* ---- The last stage on the control thread, ahead of a worker pool ---- */

static bool note_passage(struct stage *stage, struct delivery *delivery) {
    atomic_bool *has_passed = stage_state(stage, delivery);
    atomic_store_explicit(has_passed, true, memory_order_release);
    return true;
}

static const struct stage_type pool_entry = {
    .position = STAGE_GATE,
    .state_size = sizeof(atomic_bool),
    .offer = note_passage,
};

bool probe_answer_prepare(warren_listener *listener, warren_error *error) {
    return !listener->workers || pipeline_add(listener, &pool_entry, error);
}

/* ---- On the I/O thread ---- */

static const struct delivery *delivery_with(const struct receipt *receipt) {
    return CONTAINER_OF(receipt, struct delivery, receipt);
}

/* Whether another thread may answer a request that a blocked process waits for. That is so if the
 * request has reached the worker pool, or its handler has deferred it. */
static bool works_without_control_thread(const warren_listener *listener, int64_t token) {
    const struct stage *entry = pipeline_find(listener, &pool_entry);
    const struct receipt *receipt = NULL;
    TAILQ_FOREACH(receipt, &listener->consumer.held, link) {
        const struct delivery *delivery = delivery_with(receipt);
        const atomic_bool *is_on_pool = entry ? stage_state(entry, delivery) : NULL;
        const struct field *chain = wait_chain_of(delivery->arrived);
        /* A request that waits for this very process is deferred only to be handed back. */
        if (chain && ((is_on_pool && *is_on_pool) || delivery->is_deferred) &&
            !wait_chain_has_token(chain, token))
            return true;
    }
    return false;
}

static bool is_same_text(const char *a, const char *b) {
    return a && b && strcmp(a, b) == 0;
}

/* Whether the probe asks for its call's request back, and that request waits here. */
static bool must_hand_back(const warren_listener *listener, warren_message *probe) {
    const json_t *body = warren_message_json(probe, NULL);
    const char *id = json_string_value(json_object_get(body, "call"));
    if (!json_is_true(json_object_get(body, "hand_back")))
        return false;
    const struct receipt *receipt = NULL;
    TAILQ_FOREACH(receipt, &listener->consumer.held, link) {
        const warren_message *request = delivery_with(receipt)->arrived;
        if (receipt->claim == CLAIM_OPEN && is_same_text(dialect_correlation_text(request), id) &&
            is_same_text(dialect_reply_to(request), dialect_reply_to(probe)))
            return true;
    }
    return false;
}

/* A quorum queue counts such a consumer. There may be several, but to claim one too many could hide
 * a free worker that does not answer probes. */
static bool has_cancelled_consumer(const struct consumer *consumer) {
    return consumer->delivery_limit.is_quorum &&
           cancel_timing_own_consumers(consumer, 0) > (size_t)consumer->is_consuming;
}

void probe_answer(struct request_listener *requests, warren_message *probe) {
    warren_listener *listener = &requests->listener;
    struct consumer *consumer = &listener->consumer;
    /* A server that is paused or closing matters only while it has requests to finish. */
    const bool is_about_to_consume = consumer->want == WANT_CONSUMING && consumer->channel.is_open;
    if (!consumer->is_consuming && !is_about_to_consume && consumer->held_count == 0)
        return;
    /* Read this first: while the process stays blocked, no more requests leave its thread. */
    int64_t token = listener->process->blocked_on;
    if (token &&
        (stage_deadlock_is_recounting(listener) || works_without_control_thread(listener, token)))
        token = 0;
    json_t *answer = json_pack("{s:s, s:b, s:b, s:I}", "serves", consumer->queue, "consuming",
                               consumer->is_consuming, "cancelled",
                               has_cancelled_consumer(consumer), "blocked", (json_int_t)token);
    control_bus_reply(requests->control.bus, probe, warren_message_from_json(answer));
    /* The other requests that wait behind the blocked handler go back with it. */
    if (token && must_hand_back(listener, probe))
        consumer_hand_back(consumer, false);
}
