/* Asks a space's nodes for their reports. The caller builds a query. The I/O thread owns it from
 * its submission until its sender closes. */
#include "endpoints/rpc/client/discovery_query.h"

#include "core/container.h"
#include "core/error.h"
#include "core/headers.h"
#include "dispatch/future.h"
#include "endpoints/control/control_bus.h"
#include "endpoints/observe/directory.h"
#include "endpoints/rpc/client/seen_replies.h"
#include "endpoints/send/reply_queue.h"
#include "endpoints/send/sender.h"
#include "exchange/sync_command.h"

enum { DEFAULT_WAIT_MS = 500, MOST_ANSWERS = 10000, MOST_BYTES = 64 << 20 };

struct discovery_query {
    struct sender sender;
    struct reply_queue *replies;
    struct command declaration; /* Declares the exchange that the query is sent to. */
    struct work work;
    struct send send;
    struct awaited_reply awaited;
    bool is_awaiting;
    bool is_sent;
    warren_future *asked; /* Done when the broker has confirmed the query. */
    warren_future *ended; /* Done when it accepts no more answers. */
    instant ask_by;
    unsigned enough;
    size_t bytes;
    struct seen_replies nodes;
    struct discovery_replies answers;
};

/* ---- On the I/O thread ---- */

static void end(struct discovery_query *query, const warren_error *error) {
    if (query->is_awaiting)
        reply_queue_forget(query->replies, &query->awaited);
    query->is_awaiting = false;
    future_complete(query->asked, NULL, error);
    future_complete(query->ended, NULL, error);
}

static void on_answer(struct awaited_reply *awaited, const struct arrival *arrival) {
    struct discovery_query *query = CONTAINER_OF(awaited, struct discovery_query, awaited);
    warren_message *answer = arrival->message;
    if (!seen_replies_add(&query->nodes, answer, HEADER_SOURCE))
        return;
    query->answers.messages[query->answers.count++] = warren_message_ref(answer);
    query->bytes += answer->size;
    if (query->answers.count == query->enough) {
        end(query, NULL);
    } else if (query->answers.count == MOST_ANSWERS || query->bytes > MOST_BYTES) {
        warren_error error;
        error_set(&error, WARREN_TOO_LARGE,
                  "the answers reach the limit of %d nodes or %d bytes; ask for one service",
                  MOST_ANSWERS, MOST_BYTES);
        end(query, &error);
    }
}

static void on_sent(struct send *send, const warren_error *error) {
    future_complete(CONTAINER_OF(send, struct discovery_query, send)->asked, NULL, error);
}

static void send_when_ready(struct discovery_query *query) {
    if (query->is_sent || !reply_queue_ensure_ready(query->replies))
        return;
    query->is_sent = true;
    send_queue_add(&query->sender.send_queue, &query->send);
}

static void on_reply_queue(struct awaited_reply *awaited, enum reply_queue_event event,
                           const warren_error *cause) {
    struct discovery_query *query = CONTAINER_OF(awaited, struct discovery_query, awaited);
    if (event == REPLY_QUEUE_READY || (event == REPLY_QUEUE_DELETED && !query->is_sent))
        send_when_ready(query);
    else
        end(query, cause);
}

static void end_for_close(struct sender *sender) {
    warren_error closed;
    error_set(&closed, WARREN_CLOSED, "the node was closed first");
    end(CONTAINER_OF(sender, struct discovery_query, sender), &closed);
}

static void ask(struct work *work) {
    struct discovery_query *query = CONTAINER_OF(work, struct discovery_query, work);
    warren_error error;
    if (query->sender.is_closed)
        end_for_close(&query->sender);
    else if ((query->is_awaiting = reply_queue_await(query->replies, &query->awaited, &error)))
        send_when_ready(query);
    else
        end(query, &error);
    wait_group_leave(&query->sender.operations);
    sender_release(&query->sender);
}

static void end_on_timeout(void *query) {
    end(query, NULL);
}

/* ---- On the caller's thread ---- */

void discovery_replies_free(struct discovery_replies *answers) {
    for (size_t i = 0; i < answers->count; i++)
        warren_message_release(answers->messages[i]);
    free(answers->messages);
}

static void destroy(struct sender *sender) {
    struct discovery_query *query = CONTAINER_OF(sender, struct discovery_query, sender);
    warren_message_release(query->send.message);
    warren_future_release(query->asked);
    warren_future_release(query->ended);
    seen_replies_free(&query->nodes);
    discovery_replies_free(&query->answers);
    free(query);
}

static bool prepare(struct discovery_query *query, const char *service, warren_error *error) {
    warren_node *node = query->sender.node;
    query->answers.messages = allocate(MOST_ANSWERS * sizeof(warren_message *), error);
    query->asked = warren_future_new(error);
    query->ended = warren_future_new(error);
    query->replies = reply_queue_of(node, error);
    if (!query->answers.messages || !query->asked || !query->ended || !query->replies ||
        (service && !name_check(service, "service name", error)) ||
        !control_bus_describe_exchange(&query->declaration, node, error))
        return false;
    warren_message *question = warren_message_from_json(json_pack("{s:s*}", "service", service));
    query->send =
        (struct send){{query->declaration.exchange, KEY_OF_REPORTS}, question, false, on_sent};
    reply_queue_address(query->replies, &query->awaited, question, NULL);
    message_seal(question);
    return message_check(question, SIZE_MAX, error) &&
           sync_command_run(node, &query->declaration, 1, NULL, error);
}

static bool collect(struct discovery_query *query, unsigned wait_ms, warren_error *error) {
    warren_node *node = query->sender.node;
    sender_ref(&query->sender);
    if (!sender_submit(&query->sender, &query->work, READ_LATER, error)) {
        sender_release(&query->sender);
        return false;
    }
    if (!future_await(query->asked, query->ask_by))
        return future_wait_failed(error, "the broker did not take the question in time");
    if (!future_succeeds(query->asked, error))
        return false;
    if (!future_await(query->ended, clock_after_ms(wait_ms))) {
        if (!future_may_wait(error))
            return false;
        loop_call(&node->loop, end_on_timeout, query);
    }
    return future_succeeds(query->ended, error);
}

bool discovery_query_run(warren_node *node, const warren_discovery_options *options,
                         struct discovery_replies *answers, warren_error *error) {
    static const struct sender_type type = {.end_operations = end_for_close, .destroy = destroy};
    if (!node_is_usable(node, error))
        return false;
    warren_process *process = warren_basic(node);
    if (!process)
        return error_set(error, WARREN_CLOSED, "the node is closing");
    struct discovery_query *query = allocate(sizeof *query, error);
    if (!query)
        return false;
    *query = (struct discovery_query){
        .work.run = ask,
        .awaited = {.arrived = on_answer, .notify = on_reply_queue},
        .ask_by = clock_after_ms(node->settings.timeout_ms),
        .enough = options->count,
    };
    sender_init(&query->sender, process, &type);
    if (!prepare(query, options->service, error)) {
        sender_release(&query->sender);
        return false;
    }
    /* Hold a reference, because another thread may close the node while this one waits. */
    sender_ref(&query->sender);
    const bool is_open = sender_open(&query->sender, error);
    const bool is_collected =
        is_open &&
        collect(query, options->timeout_ms ? options->timeout_ms : DEFAULT_WAIT_MS, error);
    if (is_collected) {
        *answers = query->answers;
        query->answers = (struct discovery_replies){0};
    }
    if (is_open)
        sender_close(&query->sender);
    sender_release(&query->sender);
    return is_collected;
}
