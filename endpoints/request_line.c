/* What a listener of requests hears past its queue. The I/O thread owns it. */
#include "endpoints/request_line.h"

#include "core/error.h"
#include "core/headers.h"
#include "endpoints/cycle.h"
#include "endpoints/parts.h"
#include "endpoints/reply.h"

#include <string.h>

/* No prefetch holds back calls to every worker, so this does. */
enum { MOST_BROADCASTS = 1024 };

/* ---- Calls to every worker ---- */

/* Kept on the conversation of one, to count it. */
struct broadcast {
    struct attachment attachment;
    struct request_line *line;
};

bool request_is_broadcast(const struct delivery *delivery) {
    if (!delivery->route.exchange[0])
        return false;
    const struct switchboard *switchboard = requests_of(delivery->listener)->line.switchboard;
    return strcmp(delivery->route.exchange, switchboard_declaration(switchboard)->exchange) == 0;
}

void request_line_name_worker(const struct delivery *delivery, warren_message *reply) {
    warren_message_set_header(reply, HEADER_WORKER, delivery->listener->process->id);
    warren_message_set_header(reply, HEADER_SOURCE, requests_of(delivery->listener)->line.key);
}

static void uncount(struct attachment *attachment) {
    struct broadcast *broadcast = CONTAINER_OF(attachment, struct broadcast, attachment);
    broadcast->line->broadcast_count--;
    free(broadcast);
}

static bool count(struct delivery *delivery) {
    struct request_line *line = &requests_of(delivery->listener)->line;
    struct broadcast *broadcast =
        line->broadcast_count < MOST_BROADCASTS ? malloc(sizeof *broadcast) : NULL;
    if (!broadcast)
        return false;
    *broadcast = (struct broadcast){{uncount}, line};
    line->broadcast_count++;
    delivery->conversation.attachments[CONVERSATION_BROADCAST].attachment = &broadcast->attachment;
    return true;
}

/* Interceptors are the user's code, which this thread does not run. */
static void refuse(struct delivery *delivery) {
    warren_error busy;
    warren_error_set(&busy, CODE_UNAVAILABLE, NULL,
                     "this worker has %d calls to every worker that it has not answered",
                     MOST_BROADCASTS);
    delivery_settle(delivery, SETTLE_ACK,
                    request_reply_to(delivery) ? reply_without_interceptors(delivery, &busy)
                                               : NULL);
}

bool request_line_divert(struct delivery *delivery) {
    if (!request_is_broadcast(delivery))
        return cycle_divert(delivery);
    if (count(delivery) || !delivery_claim_kept(delivery))
        return false;
    refuse(delivery);
    return true;
}

/* ---- Listening ---- */

static bool is_notice(const warren_message *message, const char *kind) {
    const char *stated = warren_message_header(message, HEADER_NOTICE);
    return stated && strcmp(stated, kind) == 0;
}

static void on_shared(struct line *line, const struct arrival *arrival) {
    struct request_listener *requests = CONTAINER_OF(line, struct request_listener, line.shared);
    if (is_notice(arrival->message, NOTICE_CANCEL))
        cancellations_note(&requests->cancellations, arrival->message);
    else if (!field_find(arrival->message->headers, HEADER_NOTICE) &&
             !gate_is_shut(&requests->listener.running))
        delivery_receive(&requests->listener, &(struct arrival){arrival->route, arrival->message});
}

static void on_own(struct line *line, const struct arrival *arrival) {
    if (is_notice(arrival->message, NOTICE_CREDIT))
        parts_note_credit(CONTAINER_OF(line, struct request_line, own), arrival->message);
}

static void count_connected(struct request_line *line) {
    if (--line->unconnected == 0)
        future_complete(line->connected, NULL, NULL);
}

static void on_shared_connected(struct line *shared) {
    count_connected(CONTAINER_OF(shared, struct request_line, shared));
}

static void on_own_connected(struct line *own) {
    count_connected(CONTAINER_OF(own, struct request_line, own));
}

/* Not before the consumer has closed, since handlers that drain still need their notices. */
static void hang_up(struct watcher *on_closed) {
    struct request_line *line = CONTAINER_OF(on_closed, struct request_line, on_closed);
    switchboard_hang_up(&line->shared);
    switchboard_hang_up(&line->own);
    parts_break_off_all(line);
    future_complete(line->connected, NULL, NULL);
}

static void pick_up(struct work *work) {
    struct request_listener *requests = CONTAINER_OF(work, struct request_listener, line.pick_up);
    struct request_line *line = &requests->line;
    warren_listener *listener = &requests->listener;
    warren_error error;
    line->unconnected = line->takes_credit ? 2 : 1;
    if ((line->takes_credit &&
         !switchboard_listen(line->switchboard, &line->own, line->key, &error)) ||
        !switchboard_listen(line->switchboard, &line->shared, listener->consumer.queue, &error)) {
        log_write(&listener->node->log, WARREN_LOG_ERROR, NULL,
                  "a worker of \"%s\" gets no control messages: %s", requests->name, error.message);
        future_complete(line->connected, NULL, NULL);
    }
    future_watch(listener->closed, &line->on_closed);
}

/* ---- On the opening thread ---- */

void request_line_start(warren_listener *listener) {
    /* The consumer's start follows this work, and its reference lasts until we have hung up. */
    loop_post(&listener->node->loop, &requests_of(listener)->line.pick_up);
}

static bool prepare(struct request_line *line, warren_node *node, bool takes_credit,
                    warren_error *error) {
    *line = (struct request_line){
        .switchboard = switchboard_of(node, error),
        .shared = {.heard = on_shared, .connected = on_shared_connected},
        .own = {.heard = on_own, .connected = on_own_connected},
        .key = "worker.",
        .takes_credit = takes_credit,
        .connected = warren_future_new(error),
        .pick_up.run = pick_up,
        .on_closed.notify = hang_up,
    };
    const size_t length = strlen(line->key);
    text_random_hex(line->key + length, sizeof line->key - length);
    return line->switchboard && line->connected;
}

bool request_line_open(warren_listener *listener, bool takes_credit, warren_error *error) {
    struct request_line *line = &requests_of(listener)->line;
    if (!prepare(line, listener->node, takes_credit, error)) {
        listener_release(listener);
        return false;
    }
    const instant deadline = clock_after_ms(listener->node->settings.timeout_ms);
    listener_ref(listener); /* Its first handler may close it before we are done here. */
    const bool is_open = listener_open(listener, error);
    /* It serves its queue whatever comes of this; the switchboard reports its own troubles. */
    if (is_open && listener->is_awaited)
        future_block(line->connected, deadline);
    listener_release(listener);
    return is_open;
}
