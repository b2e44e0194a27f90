/* The promises of docs/guarantees.md, as checks of a run's history. Main thread. */
#include "combination/invariants.h"

#include "combination/history.h"
#include "core/clock.h"
#include "core/text.h"

#include <string.h>

enum { PACK_BYTES = 64 << 10 };

static bool happened(enum event_kind kind, int worker, int number) {
    return history_count(kind, worker, number) > 0;
}

/* ---- Nothing is lost ---- */

static bool is_accounted_for(int number) {
    const int twin = plan.messages[number].twin;
    if (is_kind(SERVER))
        return happened(CALL_ENDED, ANY, number);
    return happened(ACKED, ANY, number) || (twin && happened(ACKED, ANY, twin)) ||
           happened(DEAD_LETTER, ANY, number) || happened(STILL_QUEUED, ANY, number);
}

int first_unaccounted_message(void) {
    for (int number = 1; number <= LAST_MESSAGE; number++)
        if (happened(SENT, ANY, number) && !is_accounted_for(number))
            return number;
    return 0;
}

/* ---- Each reason is true ---- */

static bool says(const struct history_event *event, const char *verb) {
    char words[EVENT_TEXT_SIZE];
    text_format(words, sizeof words, "%s %d.", verb, event->number);
    return strstr(event->text, words);
}

/* Workers that crashed after their handler had begun this message. */
static unsigned deaths_with(int number) {
    unsigned deaths = 0;
    for (int index = 0; index < history_length(); index++) {
        const struct history_event *event = history_at(index);
        deaths += event->kind == CRASHED && happened(BEGAN, event->worker, number);
    }
    return deaths;
}

static bool is_true_reason(const struct history_event *letter) {
    const int number = letter->number;
    if (is_unsigned(number))
        return strstr(letter->text, "sign");
    if (strstr(letter->text, "worker died"))
        return deaths_with(number) >= plan.crashes;
    if (strstr(letter->text, "late"))
        return !has(ACCEPT_LATE) && happened(SKIPPED, ANY, number);
    if (says(letter, "retried"))
        return letter->attempt == ATTEMPTS && history_count(RETRIED, ANY, number) >= ATTEMPTS;
    return says(letter, "rejected") && happened(REJECTED, ANY, number);
}

static bool was_answered(int number) {
    const int twin = plan.messages[number].twin;
    return happened(ACKED, ANY, number) || happened(RETRIED, ANY, number) ||
           happened(REJECTED, ANY, number) || (twin && happened(ACKED, ANY, twin));
}

static bool is_true_ending(const struct history_event *end) {
    const int number = end->number;
    if (is_unsigned(number))
        return end->code == 401;
    switch (end->code) {
    case 0:
        return end->answered &&
               (end->answered == number || end->answered == plan.messages[number].twin) &&
               happened(ACKED, ANY, end->answered);
    case 409:
        if (text_starts_with(end->text, "late:"))
            return !has(ACCEPT_LATE) && happened(SKIPPED, ANY, number);
        return text_starts_with(end->text, "duplicate:") && has(ORDERED) && was_answered(number);
    case 500:
        return text_starts_with(end->text, "crashed:") && deaths_with(number) >= plan.crashes &&
               happened(DEAD_LETTER, ANY, number);
    case RETRY_CODE:
        return says(end, "retried") && history_count(RETRIED, ANY, number) >= ATTEMPTS;
    default:
        return end->code == REJECTED_CODE && says(end, "rejected") &&
               happened(REJECTED, ANY, number);
    }
}

/* ---- Nothing is repeated without a fault ---- */

static int faults_that_repeat(void) {
    return history_count(WAS_CUT, ANY, ANY) + history_count(CRASHED, ANY, ANY) +
           history_count(CLOSED_WITH_LOSS, ANY, ANY);
}

static void check_repeats(int number) {
    const int retries = history_count(RETRIED, ANY, number);
    const int asked_for = 1 + retries + history_count(REQUEUED, ANY, number);
    /* A fault can bring back each copy that exists, and each retry makes one. */
    const int from_faults = faults_that_repeat() * (1 + retries);
    const int deliveries =
        history_count(BEGAN, ANY, number) + history_count(STILL_QUEUED, ANY, number);
    if (deliveries > asked_for + from_faults)
        history_fail(number, "repeated: message %d came %d times", number, deliveries);
    const int ends = history_count(ACKED, ANY, number) + history_count(DEAD_LETTER, ANY, number) +
                     history_count(STILL_QUEUED, ANY, number);
    if (ends > 1 + from_faults)
        history_fail(number, "repeated: message %d ended %d times", number, ends);
    if (history_count(CALL_ENDED, ANY, number) > 1)
        history_fail(number, "repeated: call %d ended more than once", number);
}

/* An ordering does not know a retry's number, so it learns only from first attempts. */
static bool remembers_ack(const struct history_event *began) {
    for (const struct history_event *event = history_at(0); event < began; event++)
        if (event->kind == ACKED && event->worker == began->worker &&
            event->number == began->number &&
            (has(DEDUP) || (has(ORDERED) && event->attempt == 1 && began->attempt == 1)))
            return true;
    return false;
}

/* Even after a fault, a listener that drops duplicates knows what it has handled itself. */
static void check_not_a_duplicate(int index) {
    const struct history_event *began = history_at(index);
    const int number = began->number;
    const int twin = plan.messages[number].twin;
    if (remembers_ack(began))
        history_fail(number, "duplicate: worker %d handled message %d again", began->worker,
                     number);
    if (twin && history_count_before(index, BEGAN, began->worker, twin))
        history_fail(number, "duplicate: worker %d handled both %d and %d, which have one id",
                     began->worker, twin, number);
}

/* ---- Order ---- */

/* Whether it starts a message that has a place in the order. A retry has lost its place. */
static bool is_in_turn(const struct history_event *event) {
    return event->kind == BEGAN && event->attempt == 1 && !event->is_late;
}

static bool must_keep_order(int a, int b) {
    if (has(POOL) && (!plan.has_key || a % KEY_COUNT != b % KEY_COUNT))
        return false;
    if (has(ORDERED))
        return true;
    /* One worker that keeps its connection gets the queue's order. A twin may wait for the other.
     */
    return !plan_has_gaps() && !has(CUT) && !plan.messages[a].twin && !plan.messages[b].twin;
}

/* Whether the handler was right not to have had `number` before the event at `index`. */
static bool may_be_left_out(int index, int worker, int number) {
    return plan.messages[number].twin || history_count_before(index, SKIPPED, worker, number) ||
           deaths_with(number) >= plan.crashes;
}

static void check_order(int index) {
    const struct history_event *began = history_at(index);
    const int worker = began->worker;
    const int number = began->number;
    if (history_count_before(index, BEGAN, worker, number))
        return;
    for (const struct history_event *event = history_at(0); event < began; event++)
        if (is_in_turn(event) && event->worker == worker && event->number > number &&
            must_keep_order(event->number, number))
            history_fail(number, "order: worker %d began %d after %d", worker, number,
                         event->number);
    for (int earlier = 1; earlier < number; earlier++)
        if (must_keep_order(earlier, number) &&
            !history_count_before(index, BEGAN, worker, earlier) &&
            !may_be_left_out(index, worker, earlier))
            history_fail(earlier, "order: worker %d began %d with no word of %d", worker, number,
                         earlier);
}

/* Where nothing later can have started, an ordered listener waits for what was requeued. */
static void check_waits_for_requeued(int index) {
    const struct history_event *requeued = history_at(index);
    if (!has(ORDERED) || has(POOL) || requeued->attempt > 1 || requeued->is_late ||
        plan.messages[requeued->number].timing == AFTER_DEFERRING)
        return;
    for (int later = index + 1; later < history_length(); later++) {
        const struct history_event *event = history_at(later);
        if (event->worker != requeued->worker)
            continue;
        if (event->number == requeued->number)
            return;
        if (is_in_turn(event) && event->number > requeued->number)
            history_fail(requeued->number, "order: worker %d began %d while %d was requeued",
                         event->worker, event->number, requeued->number);
    }
}

/* Without these, every number comes in turn. A requeued one may be behind a full window. */
static bool may_skip(void) {
    return plan_has_gaps() || has(CUT) || has(REQUEUE);
}

/* Each thread may have been about to note one start when the pause returned. */
static void check_pause(int index) {
    const int worker = history_at(index)->worker;
    int starts = 0;
    for (int later = index + 1; later < history_length(); later++) {
        const struct history_event *event = history_at(later);
        if (event->worker == worker && event->kind == RESUMED)
            return;
        if (event->worker == worker && event->kind == BEGAN &&
            ++starts > (has(POOL) ? POOL_SIZE : 1))
            history_fail(event->number, "paused: worker %d began %d", worker, event->number);
    }
}

/* ---- Memory ---- */

/* The bodies that max_bytes lets a listener hold. A pack that is larger is held alone. */
static long most_bodies(void) {
    const long in_pack = is_kind(SERVER) ? PACK_BYTES / BODY_SIZE : MOST_IN_BURST;
    /* On a quorum queue it bounds only what comes after the first window. */
    if (!has(MAX_BYTES) || plan_queue_is_quorum())
        return LAST_MESSAGE;
    return has(PACKED) ? in_pack : (long)plan.max_bodies;
}

static long window(void) {
    const long prefetch = (long)plan.prefetch + (has(ORDERED) ? (long)plan.max_held : 0);
    /* To lower a quorum queue's prefetch it consumes anew, which brings one more. */
    return prefetch < most_bodies() ? prefetch + (has(MAX_BYTES) && plan_queue_is_quorum())
                                    : most_bodies();
}

static bool is_in_window(const struct worker *worker) {
    /* After a cut the handler may still have deliveries of the old window. An ordering keeps the
     * one that closed a gap until it has passed on those behind it. */
    const long deliveries = window() + worker->unsettled + has(ORDERED);
    /* A delivery is a block and its message another. A pack is a third, with all its bodies. mem://
     * shares the sender's messages, and counts as the broker's the copies that it makes. */
    const long blocks_each = (has(PACKED) ? 2 : 1) + (plan.transport == ON_RABBITMQ);
    return worker->memory.blocks <= blocks_each * deliveries &&
           worker->memory.bodies <= deliveries + (has(PACKED) ? most_bodies() : 0);
}

void expect_memory_in_window(const struct worker *worker, bool is_idle) {
    const instant give_up = clock_after_ms(STALL_MS);
    while (is_idle ? worker->memory.blocks > 0 : !worker->has_crashed && !is_in_window(worker))
        if (!test_pause_before(give_up))
            history_fail(
                ANY,
                "memory: %s worker %d holds %ld blocks with %ld bodies; window %ld, unsettled %d",
                is_idle ? "idle" : "busy", worker->id, (long)worker->memory.blocks,
                (long)worker->memory.bodies, window(), (int)worker->unsettled);
    ck_assert_msg(worker->memory.ever_allocated || !is_idle || !happened(BEGAN, worker->id, ANY),
                  "memory.c no longer sees what a worker receives");
}

/* ---- All of them ---- */

static void check_event(int index) {
    const struct history_event *event = history_at(index);
    const int number = event->number;
    if (event->kind == DEAD_LETTER && !is_true_reason(event))
        history_fail(number, "false reason: dead letter %d says \"%s\"", number, event->text);
    if (event->kind == CALL_ENDED && !is_true_ending(event))
        history_fail(number, "false reason: call %d ended with %d %s", number, event->code,
                     event->text);
    if (event->kind == SKIPPED && !may_skip())
        history_fail(number, "false reason: %d was skipped, though nothing was missing", number);
    if (event->is_late &&
        !(has(ACCEPT_LATE) && history_count_before(index, SKIPPED, event->worker, number)))
        history_fail(number, "false reason: message %d was handled as late", number);
    if (event->kind == BEGAN && is_unsigned(number))
        history_fail(number, "unsigned: message %d reached the handler", number);
    if (event->kind == BEGAN)
        check_not_a_duplicate(index);
    if (is_in_turn(event))
        check_order(index);
    if (event->kind == REQUEUED)
        check_waits_for_requeued(index);
    if (event->kind == PAUSED)
        check_pause(index);
}

void check_history(void) {
    const int lost = first_unaccounted_message();
    if (lost)
        history_fail(lost, "lost: message %d is not handled, queued, dead or answered", lost);
    for (int index = 0; index < history_length(); index++)
        check_event(index);
    for (int number = 1; number <= LAST_MESSAGE; number++)
        check_repeats(number);
}
