/* A sequencer at work on a process, whose control thread owns it. */
#include "dispatch/sorter.h"

#include "core/container.h"
#include "core/headers.h"
#include "core/thread.h"

#include <inttypes.h>
#include <string.h>

/* ---- Timing ---- */

static void review(struct work *work) {
    struct sorter *sorter = CONTAINER_OF(work, struct sorter, review);
    atomic_store(&sorter->is_review_posted, false);
    if (!wait_group_is_closed(sorter->owner)) {
        timer_set(&sorter->process->timers, &sorter->timer, NEVER);
        sorter->type->review(sorter, sorter->expired_at);
    }
    sorter->type->release(sorter);
}

/* Through the post queue, so that what has arrived behind a slow handler is offered before its gap
 * is given up. */
void sorter_review_soon(struct sorter *sorter) {
    if (atomic_exchange(&sorter->is_review_posted, true))
        return;
    sorter->type->ref(sorter);
    if (!process_post(sorter->process, &sorter->review))
        sorter->type->release(sorter);
}

static void on_timer(struct timer *timer) {
    struct sorter *sorter = CONTAINER_OF(timer, struct sorter, timer);
    sorter->expired_at = clock_now();
    sorter_review_soon(sorter);
}

/* Most gaps fill in time, so the timer is only ever moved earlier. */
static void watch_gaps(struct sorter *sorter, instant due) {
    if (due >= (timer_is_set(&sorter->timer) ? sorter->timer.due : NEVER))
        return;
    if (warren_process_is_current(sorter->process))
        timer_set(&sorter->process->timers, &sorter->timer, due);
    else
        sorter_review_soon(sorter); /* An event loop learns of a timer only in a step. */
}

/* ---- Offering and running ---- */

void sorter_read_number(const struct sorter *sorter, warren_message *message, struct offer *offer,
                        char digits[SORTER_DIGITS_SIZE]) {
    const warren_ordering_options *options = &sorter->sequencer.options;
    int64_t source_number = 0;
    offer->size = message->size;
    offer->source = "";
    if (options->number) {
        offer->number = options->number(message, &offer->source, options->state);
    } else if (warren_message_header_integer(message, HEADER_SEQUENCE, &offer->number)) {
        offer->source = warren_message_header(message, HEADER_SOURCE);
        if (!offer->source &&
            warren_message_header_integer(message, HEADER_SOURCE, &source_number) &&
            text_format(digits, SORTER_DIGITS_SIZE, "%" PRId64, source_number))
            offer->source = digits;
    }
    offer->source = offer->source ? offer->source : "";
}

static void report(struct sorter *sorter, const warren_gap *gap) {
    static const char *const outcomes[] = {
        [WARREN_GAP_SKIP] = "going on without them",
        [WARREN_GAP_WAIT] = "still waiting",
        [WARREN_GAP_FAIL] = "the ordering has stopped",
    };
    const warren_ordering_options *options = &sorter->sequencer.options;
    const bool is_final = gap->policy == WARREN_GAP_FAIL;
    char text[sizeof sorter->failure];
    text_format(text, sizeof text,
                "messages %" PRId64 " to %" PRId64 " of source \"%s\" are missing %s; %s",
                gap->first, gap->last, gap->source,
                gap->is_full ? "and too much waits behind them" : "after the gap timeout",
                outcomes[gap->policy]);
    if (is_final)
        text_format(sorter->failure, sizeof sorter->failure, "%s", text);
    if (options->on_gap) {
        /* The callback may push, and the source may be forgotten over that. */
        char source[NAME_SIZE];
        warren_gap lasting = *gap;
        lasting.source = memcpy(source, gap->source, strlen(gap->source) + 1);
        options->on_gap(&lasting, options->state);
    } else {
        log_write(process_log(sorter->process), is_final ? WARREN_LOG_ERROR : WARREN_LOG_WARNING,
                  NULL, "%s", text);
    }
}

/* If there is none, `due` says when there may be. */
static bool take_turn(struct sorter *sorter, instant expired, struct turn *turn, instant *due) {
    optional_lock(sorter->lock);
    const bool has_turn = sequencer_next(&sorter->sequencer, expired, turn);
    if (has_turn && turn->item)
        sorter->type->take(sorter, turn);
    *due = sequencer_deadline(&sorter->sequencer);
    optional_unlock(sorter->lock);
    return has_turn;
}

void sorter_run(struct sorter *sorter, instant expired) {
    if (sorter->is_running)
        return;
    sorter->is_running = true;
    struct turn turn;
    instant due = NEVER;
    while (!wait_group_is_closed(sorter->owner) && take_turn(sorter, expired, &turn, &due)) {
        if (!turn.item)
            report(sorter, &turn.gap);
        else if (!sorter->type->pass_on(sorter, turn.item))
            break;
    }
    sorter->is_running = false;
    if (!wait_group_is_closed(sorter->owner))
        watch_gaps(sorter, due);
}

/* ---- Beginning and end ---- */

static void drop_all(struct work *work) {
    struct sorter *sorter = CONTAINER_OF(work, struct sorter, close);
    timer_clear(&sorter->process->timers, &sorter->timer);
    optional_lock(sorter->lock);
    sequencer_clear(&sorter->sequencer, sorter->type->drop);
    optional_unlock(sorter->lock);
    sorter->type->release(sorter);
}

bool sorter_init(struct sorter *sorter, const struct sorter_type *type,
                 const struct wait_group *owner, const warren_ordering_options *options,
                 warren_error *error) {
    *sorter = (struct sorter){
        .type = type,
        .owner = owner,
        .timer.expired = on_timer,
        .review.run = review,
        .close.run = drop_all,
    };
    return sequencer_init(&sorter->sequencer, options, error);
}

void sorter_close(struct sorter *sorter) {
    if (atomic_exchange(&sorter->is_closing, true))
        return;
    sorter->type->ref(sorter);
    if (!process_post(sorter->process, &sorter->close))
        sorter->type->release(sorter);
}
