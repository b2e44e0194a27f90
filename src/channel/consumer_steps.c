/* Chooses a consumer's next command, and takes its answer. The I/O thread owns it. */
#include "channel/consumer.h"

#include "channel/queue_type.h"
#include "core/error.h"

#include <string.h>

static void ask(struct consumer *consumer, enum consumer_question question,
                struct command command) {
    if (!command.queue[0])
        memcpy(command.queue, consumer->queue, sizeof command.queue);
    consumer->asked = question;
    /* If this fails the channel is ending, and on_ended follows. */
    channel_command(&consumer->channel, &command, NULL);
}

static void declare(struct consumer *consumer) {
    consumer->asked = ASKED_DECLARATIONS;
    declaration_run_send(&consumer->run, &consumer->channel);
}

void consumer_rewind_declarations(struct consumer *consumer) {
    restorer_stop(&consumer->restorer);
    consumer->delivery_limit.has_asked = false; /* It may be a new queue, of another type. */
    consumer->cancel_guard.step = GUARD_ASKS_AS_DURABLE;
    declaration_run_rewind(&consumer->run);
}

void consumer_forgo_answer(struct consumer *consumer, enum consumer_question question) {
    if (question == ASKED_TYPE) {
        consumer->delivery_limit.asks_type = false;
        consumer->delivery_limit.applies = consumer->byte_limit.never_drops = true;
        consumer->may_not_be_classic = true;
    } else if (question == ASKED_AUTO_DELETE) {
        consumer->cancel_guard = (struct cancel_guard){.forbids = true, .is_unanswered = true};
    }
}

static void forgo_unanswerable(struct consumer *consumer) {
    const struct connection *connection = consumer->channel.connection;
    if (delivery_limit_must_ask_type(consumer) &&
        TAILQ_FIRST(&consumer->declarations.kept)->command.passive &&
        !connection_can_refuse(connection, consumer->queue, QUEUE_TYPE_ANSWER_BYTES))
        consumer_forgo_answer(consumer, ASKED_TYPE);
    if (cancel_guard_must_ask(consumer) &&
        !connection_can_refuse(connection, consumer->queue, CANCEL_GUARD_ANSWER_BYTES))
        consumer_forgo_answer(consumer, ASKED_AUTO_DELETE);
}

static void ask_type(struct consumer *consumer) {
    const struct command question = delivery_limit_type_question(consumer);
    if (question.arguments || question.kind == COMMAND_CONSUME)
        ask(consumer, ASKED_TYPE, question);
    else
        consumer_restart(consumer);
    json_decref(question.arguments);
}

static void ask_auto_delete(struct consumer *consumer) {
    const struct command question = cancel_guard_question(&consumer->cancel_guard);
    if (question.arguments)
        ask(consumer, ASKED_AUTO_DELETE, question);
    else
        consumer_restart(consumer);
    json_decref(question.arguments);
}

static void refuse_exclusive(struct consumer *consumer) {
    warren_error error;
    error_set(&error, WARREN_CONFLICT,
              "only a classic queue keeps other consumers from an exclusive one, and \"%s\" is %s",
              consumer->queue,
              consumer->delivery_limit.is_quorum ? "a quorum queue: use single_active_consumer"
                                                 : "not known to be one");
    consumer->asked = ASKED_CONSUME;
    channel_refuse(&consumer->channel, &error);
}

static void consume(struct consumer *consumer) {
    const int32_t priority = pack_share_priority(&consumer->pack_share, consumer->priority);
    const struct command command = {
        .kind = COMMAND_CONSUME,
        .exclusive = consumer->is_exclusive,
        .replaces = consumer->is_consuming,
        .start = consumer->start,
        .arguments = priority ? json_pack("{s:i}", "x-priority", (int)priority) : NULL,
    };
    unacked_note_consume(consumer);
    if (command.exclusive && (consumer->delivery_limit.is_quorum || consumer->may_not_be_classic))
        refuse_exclusive(consumer);
    else if (priority && !command.arguments)
        consumer_restart(consumer);
    else
        ask(consumer, ASKED_CONSUME, command);
    json_decref(command.arguments);
}

static void ask_prefetch(struct consumer *consumer) {
    const uint16_t prefetch = consumer->cancel_timing.prefetch =
        consumer_prefetch_in_force(consumer);
    ask(consumer, ASKED_PREFETCH, (struct command){.kind = COMMAND_PREFETCH, .prefetch = prefetch});
}

static void ask_counts(struct consumer *consumer) {
    ask(consumer, ASKED_COUNTS, command_count_queue(consumer->queue));
}

static void cancel(struct consumer *consumer) {
    if (cancel_timing_is_due(consumer))
        ask(consumer, ASKED_CANCEL, (struct command){.kind = COMMAND_CANCEL});
    else if (consumer->cancel_timing.must_count)
        ask_counts(consumer);
}

static void hand_back(struct consumer *consumer) {
    const bool is_checked = return_check_begin(consumer);
    consumer->must_hand_back = false;
    if (is_checked)
        ask_counts(consumer);
    wait_limit_hand_back(consumer);
    consumer->pack_share.is_splitting = false;
    if (consumer->unacked.has_stopped)
        unacked_return(consumer);
    if (is_checked)
        return_check_end_collecting(&consumer->return_check);
}

static void close_channel(struct consumer *consumer) {
    /* The channel would not wait for copies whose originals are gone. */
    if (consumer->unpacker.copying && consumer->return_check.found_drops) {
        timer_set(consumer_timers(consumer), &consumer->timer, consumer->confirm_deadline);
        return;
    }
    timer_set(consumer_timers(consumer), &consumer->timer,
              consumer->is_hurried ? 0 : consumer->drain_deadline);
    channel_close(&consumer->channel);
}

uint16_t consumer_prefetch_in_force(const struct consumer *consumer) {
    const uint16_t by_share =
        pack_share_lower(&consumer->pack_share, adaptive_prefetch_window(consumer));
    const uint16_t by_speed = wait_limit_lower(&consumer->wait_limit, by_share);
    const uint16_t by_size = consumer->byte_limit.prefetch;
    return by_size && by_size < by_speed ? by_size : by_speed;
}

void consumer_advance(struct consumer *consumer) {
    if (!consumer->channel.is_open || consumer->channel.state == CHANNEL_CLOSING ||
        consumer->timeout.is_checking)
        return;
    const bool must_stay = consumer->want == WANT_CONSUMING ||
                           (consumer->want == WANT_PAUSED && consumer_follows_the_end(consumer));
    /* A prefetch holds for the next consumer. */
    const bool must_resize =
        !consumer->has_prefetch || byte_limit_must_cancel(&consumer->byte_limit);
    const bool must_cancel = !must_stay || consumer->was_cancelled || consumer->must_hand_back ||
                             (must_resize && !consumer_resizes_by_replacing(consumer));
    /* Any other step waits for the declarations that were sent, so no more follow them then. */
    if (consumer->asked == ASKED_DECLARATIONS && consumer->want < WANT_STOPPED &&
        !(consumer->is_consuming ? must_cancel : consumer->must_hand_back))
        declare(consumer);
    if (consumer->asked != ASKED_NOTHING)
        return;
    if (consumer->is_consuming && must_cancel) {
        cancel(consumer);
        return;
    }
    if (consumer->must_hand_back && !return_check_is_running(&consumer->return_check))
        hand_back(consumer);
    if (!consumer->is_consuming || must_resize)
        byte_limit_hand_back(consumer);
    consumer->unacked.must_renew |= consumer->is_consuming && must_resize;
    if (return_check_is_running(&consumer->return_check)) {
        if (consumer->return_check.must_count && consumer->asked == ASKED_NOTHING)
            ask_counts(consumer);
        return;
    }
    if (!must_stay && !declaration_run_next(&consumer->run))
        consumer_clear_problem(consumer);

    forgo_unanswerable(consumer);
    if (consumer->want == WANT_CLOSED && consumer->deletes_queue && !consumer->has_deleted_queue)
        ask(consumer, ASKED_DELETE, (struct command){.kind = COMMAND_DELETE_QUEUE});
    else if (consumer->want == WANT_CLOSED)
        close_channel(consumer);
    else if (consumer->want == WANT_STOPPED)
        return;
    else if (declaration_run_next(&consumer->run))
        declare(consumer);
    else if (delivery_limit_must_ask_type(consumer))
        ask_type(consumer);
    else if (cancel_guard_must_ask(consumer))
        ask_auto_delete(consumer);
    else if (!consumer->has_prefetch)
        ask_prefetch(consumer);
    else if (must_stay && (!consumer->is_consuming || consumer->unacked.must_renew))
        consume(consumer);
    else if (consumer->adaptive.must_count || consumer->pack_share.must_count ||
             consumer->cancel_timing.must_count)
        ask_counts(consumer);
}

void consumer_begin_pause(struct consumer *consumer) {
    if (consumer->want > WANT_PAUSED)
        return;
    consumer->want = WANT_PAUSED;
    consumer->must_hand_back = true;
}

static void on_counted(struct consumer *consumer, const struct answer *counts) {
    if (return_check_is_running(&consumer->return_check)) {
        return_check_note_counts(consumer, counts);
        return;
    }
    if (consumer->adaptive.must_count)
        adaptive_prefetch_note_counts(consumer, counts);
    if (consumer->pack_share.must_count)
        pack_share_note_counts(consumer, counts);
    if (cancel_timing_note_counts(consumer, counts))
        consumer_begin_pause(consumer);
}

static void on_declared(struct consumer *consumer) {
    const struct command *answered = &TAILQ_FIRST(&consumer->run.sent)->command;
    consumer->asked = ASKED_DECLARATIONS; /* A change's callback may ask for the next step. */
    if (answered->kind == COMMAND_DECLARE_EXCHANGE && answered->auto_delete)
        connection_note_exchange(consumer->channel.connection, CONNECTION_EXCHANGE_IN_USE,
                                 answered->exchange);
    declaration_run_note_answer(&consumer->run, consumer->channel.connection);
    if (!declaration_run_is_waiting(&consumer->run))
        consumer->asked = ASKED_NOTHING;
    restorer_review(&consumer->restorer);
}

void consumer_note_answer(struct consumer *consumer, const struct answer *answer) {
    const enum consumer_question question = consumer->asked;
    consumer->asked = ASKED_NOTHING;
    switch (question) {
    case ASKED_DECLARATIONS:
        on_declared(consumer);
        break;
    case ASKED_TYPE:
        delivery_limit_note_type(consumer, NULL);
        break;
    case ASKED_AUTO_DELETE: /* It compared no arguments, but the other settings were equal. */
        cancel_guard_conclude(consumer, false);
        break;
    case ASKED_PREFETCH:
        consumer->has_prefetch = true;
        break;
    case ASKED_CONSUME:
        consumer->is_consuming = consumer->claim.has_priority = true;
        consumer->ready_since = clock_now();
        consumer->began_at = clock_epoch_ms() / MS_PER_SECOND;
        consumer_clear_problem(consumer);
        if (consumer->lost_queue)
            connection_note_queue_back(consumer->channel.connection, consumer->queue);
        consumer->lost_queue = false;
        if (consumer->events->ready)
            consumer->events->ready(consumer);
        break;
    case ASKED_COUNTS:
        on_counted(consumer, answer);
        break;
    case ASKED_CANCEL:
        if (consumer->was_cancelled)
            consumer_rewind_declarations(consumer);
        consumer->is_consuming = consumer->was_cancelled = false;
        break;
    case ASKED_DELETE:
        consumer->has_deleted_queue = true;
        break;
    case ASKED_NOTHING:
        break;
    }
    consumer_advance(consumer);
}
