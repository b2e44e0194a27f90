/* Asking a space's nodes for their reports. The asker builds a canvass, and the I/O thread owns it
 * from the question until its sender closes. */
#include "endpoints/watch/canvass.h"

#include "core/error.h"
#include "dispatch/future.h"
#include "endpoints/replies.h"
#include "endpoints/sender.h"
#include "endpoints/switchboard.h"
#include "endpoints/watch/directory.h"
#include "exchange/inquiry.h"

enum { DEFAULT_WAIT_MS = 500, MOST_ANSWERS = 10000, MOST_BYTES = 64 << 20 };

struct canvass {
    struct sender sender;
    struct replies *replies;
    struct command declaration; /* Of the exchange that takes the question. */
    struct work work;
    struct send send;
    struct awaited_reply awaited;
    bool is_awaiting;
    warren_future *asked; /* The broker has the question. */
    warren_future *ended; /* It takes no more answers. */
    unsigned enough;
    size_t bytes;
    struct answers answers;
};

/* ---- On the I/O thread ---- */

static void end(struct canvass *canvass, const warren_error *error) {
    if (canvass->is_awaiting)
        replies_forget(canvass->replies, &canvass->awaited);
    canvass->is_awaiting = false;
    future_complete(canvass->asked, NULL, error);
    future_complete(canvass->ended, NULL, error);
}

static void on_answer(struct awaited_reply *awaited, warren_message *answer) {
    struct canvass *canvass = CONTAINER_OF(awaited, struct canvass, awaited);
    canvass->answers.messages[canvass->answers.count++] = warren_message_ref(answer);
    canvass->bytes += answer->size;
    if (canvass->answers.count == canvass->enough) {
        end(canvass, NULL);
    } else if (canvass->answers.count == MOST_ANSWERS || canvass->bytes > MOST_BYTES) {
        warren_error error;
        error_set(&error, WARREN_TOO_LARGE,
                  "the answers reach the limit of %d nodes or %d bytes; ask for one service",
                  MOST_ANSWERS, MOST_BYTES);
        end(canvass, &error);
    }
}

static void on_sent(struct send *send, const warren_error *error) {
    future_complete(CONTAINER_OF(send, struct canvass, send)->asked, NULL, error);
}

static void end_for_close(struct sender *sender) {
    warren_error closed;
    error_set(&closed, WARREN_CLOSED, "the node was closed first");
    end(CONTAINER_OF(sender, struct canvass, sender), &closed);
}

static void ask(struct work *work) {
    struct canvass *canvass = CONTAINER_OF(work, struct canvass, work);
    warren_error error;
    if (canvass->sender.is_closed)
        end_for_close(&canvass->sender);
    else if ((canvass->is_awaiting = replies_await(canvass->replies, &canvass->awaited, &error)))
        outbox_add(&canvass->sender.outbox, &canvass->send);
    else
        end(canvass, &error);
    gate_leave(&canvass->sender.operations);
    sender_release(&canvass->sender);
}

static void end_in_time(void *canvass) {
    end(canvass, NULL);
}

/* ---- On the asker's thread ---- */

void answers_free(struct answers *answers) {
    for (size_t i = 0; i < answers->count; i++)
        warren_message_release(answers->messages[i]);
    free(answers->messages);
}

static void destroy(struct sender *sender) {
    struct canvass *canvass = CONTAINER_OF(sender, struct canvass, sender);
    warren_message_release(canvass->send.message);
    warren_future_release(canvass->asked);
    warren_future_release(canvass->ended);
    answers_free(&canvass->answers);
    free(canvass);
}

static bool prepare(struct canvass *canvass, const char *service, warren_error *error) {
    warren_node *node = canvass->sender.node;
    canvass->answers.messages = allocate(MOST_ANSWERS * sizeof(warren_message *), error);
    canvass->asked = warren_future_new(error);
    canvass->ended = warren_future_new(error);
    canvass->replies = replies_of(node, error);
    if (!canvass->answers.messages || !canvass->asked || !canvass->ended || !canvass->replies ||
        (service && !name_check(service, "service name", error)) ||
        !switchboard_describe_exchange(&canvass->declaration, node, error))
        return false;
    warren_message *question = warren_message_from_json(json_pack("{s:s*}", "service", service));
    canvass->send =
        (struct send){{canvass->declaration.exchange, KEY_OF_REPORTS}, question, false, on_sent};
    replies_address(canvass->replies, &canvass->awaited, question);
    message_seal(question);
    canvass->sender.preparation = replies_declaration(canvass->replies);
    return message_check(question, SIZE_MAX, error) &&
           inquire(node, &canvass->declaration, 1, NULL, error);
}

static bool collect(struct canvass *canvass, unsigned wait_ms, warren_error *error) {
    warren_node *node = canvass->sender.node;
    sender_ref(&canvass->sender);
    if (!sender_submit(&canvass->sender, &canvass->work, false, error)) {
        sender_release(&canvass->sender);
        return false;
    }
    if (!future_await(canvass->asked, clock_after_ms(node->settings.timeout_ms)))
        return future_wait_failed(error, "the broker did not take the question in time");
    if (!future_succeeds(canvass->asked, error))
        return false;
    if (!future_await(canvass->ended, clock_after_ms(wait_ms))) {
        if (!future_may_wait(error))
            return false;
        loop_call(&node->loop, end_in_time, canvass);
    }
    return future_succeeds(canvass->ended, error);
}

bool canvass(warren_node *node, const warren_discovery_options *options, struct answers *answers,
             warren_error *error) {
    static const struct sender_type type = {.end_operations = end_for_close, .destroy = destroy};
    warren_process *process = warren_basic(node);
    if (!process)
        return error_set(error, WARREN_CLOSED, "the node is closing");
    struct canvass *canvass = allocate(sizeof *canvass, error);
    if (!canvass)
        return false;
    *canvass =
        (struct canvass){.work.run = ask, .awaited.arrived = on_answer, .enough = options->count};
    sender_init(&canvass->sender, process, &type);
    if (!prepare(canvass, options->service, error)) {
        sender_release(&canvass->sender);
        return false;
    }
    /* Ours, since another thread may close the node while we wait. */
    sender_ref(&canvass->sender);
    const bool is_open = sender_open(&canvass->sender, error);
    const bool is_collected =
        is_open &&
        collect(canvass, options->timeout_ms ? options->timeout_ms : DEFAULT_WAIT_MS, error);
    if (is_collected) {
        *answers = canvass->answers;
        canvass->answers = (struct answers){0};
    }
    if (is_open)
        sender_close(&canvass->sender);
    sender_release(&canvass->sender);
    return is_collected;
}
