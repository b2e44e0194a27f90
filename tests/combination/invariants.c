/* The promises of docs/guarantees.md, as checks of a run's history. Main thread. */
#include "combination/invariants.h"

#include "combination/history.h"
#include "core/clock.h"
#include "core/text.h"

#include <stdlib.h>
#include <string.h>

enum { PACK_BYTES = 64 << 10 };

static bool happened(enum event_kind kind, int worker, int number) {
    return history_count(kind, worker, number) > 0;
}

/* ---- Nothing is lost ---- */

static bool is_dead_letter(int number) {
    return happened(DEAD_LETTER, ANY, number) || happened(BROKER_DEAD_LETTER, ANY, number);
}

/* Nobody tells its caller, who waits until the client closes. */
static bool passed_delivery_limit(int number) {
    for (int index = 0; index < history_length(); index++) {
        const struct history_event *event = history_at(index);
        if (event->kind == BROKER_DEAD_LETTER && event->number == number &&
            strcmp(event->text, "delivery_limit") == 0)
            return true;
    }
    return false;
}

/* A one-way call ends at its confirm, and must then be handled like any message. */
static bool is_accounted_for(int number) {
    const int twin = plan.messages[number].twin;
    if (is_kind(SERVER) && !happened(CALL_ENDED, ANY, number))
        return passed_delivery_limit(number);
    if (is_decoy(number) || (is_kind(SERVER) && !plan.messages[number].is_one_way))
        return true;
    return happened(ACKED, ANY, number) || (twin && happened(ACKED, ANY, twin)) ||
           is_dead_letter(number) || happened(STILL_QUEUED, ANY, number);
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

/* A message that was given up for its crashes was not handled, so a second copy of it is late. */
static bool may_be_late(int number, bool was_skipped) {
    return was_skipped || (has(ORDERED) && deaths_with(number) >= plan.crashes);
}

static bool may_be_refused_as_late(int number) {
    return !has(ACCEPT_LATE) && may_be_late(number, happened(SKIPPED, ANY, number));
}

/* A server takes a request's expiration for its deadline. */
static bool may_pass_deadline(int number) {
    return is_kind(SERVER) && may_expire(number);
}

static bool is_true_reason(const struct history_event *letter) {
    const int number = letter->number;
    if (is_unsigned(number))
        return strstr(letter->text, "sign");
    if (strstr(letter->text, "deadline had passed") ||
        strstr(letter->text, "deadline passed while"))
        return may_pass_deadline(number);
    if (strstr(letter->text, "expir"))
        return may_expire(number) && happened(RETRIED, ANY, number);
    if (strstr(letter->text, "worker died"))
        return deaths_with(number) >= plan.crashes;
    if (strstr(letter->text, "late"))
        return may_be_refused_as_late(number);
    if (says(letter, "retried") && plan.messages[number].is_one_way)
        return happened(RETRIED, ANY, number);
    if (says(letter, "retried"))
        return letter->attempt == ATTEMPTS && history_count(RETRIED, ANY, number) >= ATTEMPTS;
    return says(letter, "rejected") && happened(REJECTED, ANY, number);
}

/* Whether anything happened to the message for which a listener gives up on it. */
static bool has_failed(int number) {
    const int attempts = plan.messages[number].is_one_way ? 1 : ATTEMPTS;
    return is_unsigned(number) || may_pass_deadline(number) || happened(REJECTED, ANY, number) ||
           history_count(RETRIED, ANY, number) >= attempts || deaths_with(number) >= plan.crashes ||
           may_be_refused_as_late(number);
}

/* A rejection to the broker takes a whole pack. */
static bool may_be_rejected_with_another(int number) {
    const int reach = is_kind(SERVER) || !is_numbered(number) ? LAST_MESSAGE : MOST_IN_BURST;
    for (int other = 1; has(PACKED) && has(BROKER_REJECTS) && other <= LAST_MESSAGE; other++)
        if (abs(other - number) < reach && has_failed(other))
            return true;
    return false;
}

/* With reject_to_broker, a listener lets a message pass the queue's delivery limit. */
static bool is_true_broker_reason(const struct history_event *letter) {
    const int number = letter->number;
    if (strcmp(letter->text, "expired") == 0)
        return may_expire(number);
    if (strcmp(letter->text, "delivery_limit") == 0)
        return has(BROKER_REJECTS) && (has(LOW_LIMIT) || history_count(CRASHED, ANY, ANY));
    return strcmp(letter->text, "rejected") == 0 && has(BROKER_REJECTS) &&
           (has_failed(number) || may_be_rejected_with_another(number));
}

static bool was_answered(int number) {
    const int twin = plan.messages[number].twin;
    return happened(ACKED, ANY, number) || happened(RETRIED, ANY, number) ||
           happened(REJECTED, ANY, number) || (twin && happened(ACKED, ANY, twin));
}

static bool is_true_ending(const struct history_event *end) {
    const int number = end->number;
    if (text_starts_with(end->text, "closed:"))
        return passed_delivery_limit(number);
    if (is_unsigned(number))
        return end->code == 401;
    if (is_decoy(number))
        return end->code == 404;
    if (plan.messages[number].is_one_way)
        return end->code == 0 && !end->answered;
    switch (end->code) {
    case 0:
        return end->answered &&
               (end->answered == number || end->answered == plan.messages[number].twin) &&
               happened(ACKED, ANY, end->answered);
    case 409:
        if (text_starts_with(end->text, "late:"))
            return may_be_refused_as_late(number);
        return text_starts_with(end->text, "duplicate:") && has(ORDERED) && was_answered(number);
    case 500:
        return text_starts_with(end->text, "crashed:") && deaths_with(number) >= plan.crashes &&
               is_dead_letter(number);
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
           history_count(CLOSED_WITH_LOSS, ANY, ANY) +
           (has(PACKED) && has(BROKER_REJECTS) ? history_count(PAUSED, ANY, ANY) : 0);
}

static void check_repeats(int number) {
    const int retries = history_count(RETRIED, ANY, number);
    const int asked_for = 1 + retries + history_count(REQUEUED, ANY, number);
    /* A fault can bring back each copy that exists, and each retry makes one. */
    const int from_faults = faults_that_repeat() * (1 + retries);
    /* A refusal that waits for the database to store it can be handed back. */
    const int unstored = has(TRANSACTIONAL) && is_kind(SERVER) && (has(PAUSE) || has(CLOSE)) &&
                         happened(REJECTED, ANY, number);
    const int deliveries =
        history_count(BEGAN, ANY, number) + history_count(STILL_QUEUED, ANY, number);
    if (deliveries > asked_for + from_faults + unstored)
        history_fail(number, "repeated: message %d came %d times", number, deliveries);
    const int ends = history_count(ACKED, ANY, number) + history_count(DEAD_LETTER, ANY, number) +
                     history_count(BROKER_DEAD_LETTER, ANY, number) +
                     history_count(STILL_QUEUED, ANY, number);
    if (ends > 1 + from_faults + may_be_rejected_with_another(number))
        history_fail(number, "repeated: message %d ended %d times", number, ends);
    if (history_count(CALL_ENDED, ANY, number) > 1)
        history_fail(number, "repeated: call %d ended more than once", number);
}

/* An ordering does not know a retry's number, so it learns only from first attempts. */
static bool remembers_ack(const struct history_event *began) {
    /* Nor can it be sure of a number whose failure it has left to the broker, which confirms
     * nothing. */
    const bool is_known = has(ORDERED) && is_numbered(began->number) &&
                          !(has(BROKER_REJECTS) &&
                            (happened(RETRIED, ANY, began->number) || has_failed(began->number)));
    for (const struct history_event *event = history_at(0); event < began; event++)
        if (event->kind == ACKED && event->worker == began->worker &&
            event->number == began->number &&
            (has(DEDUP) || (is_known && event->attempt == 1 && began->attempt == 1)))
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
    return event->kind == BEGAN && event->attempt == 1 && !event->is_late &&
           is_numbered(event->number);
}

/* Whether the queue delivers the earlier message first. A quorum queue may let a low priority pass
 * a high one. */
static bool queue_keeps_order(int earlier, int later) {
    const int advantage = plan.messages[earlier].priority - plan.messages[later].priority;
    return advantage == 0 || (advantage > 0 && !plan_queue_is_quorum());
}

/* `a` was sent before `b`. */
static bool must_keep_order(int a, int b) {
    if (has(POOL) && (!plan.has_key || a % KEY_COUNT != b % KEY_COUNT))
        return false;
    if (has(ORDERED))
        return true;
    /* One worker that keeps its connection gets the queue's order. A twin may wait for the other.
     */
    return !plan_shares_messages() && !has(CUT) && queue_keeps_order(a, b) &&
           !plan.messages[a].twin && !plan.messages[b].twin;
}

/* Whether the handler was right not to have had `number` before the event at `index`. */
static bool may_be_left_out(int index, int worker, int number) {
    return plan.messages[number].twin || history_count_before(index, SKIPPED, worker, number) ||
           deaths_with(number) >= plan.crashes || happened(BROKER_DEAD_LETTER, ANY, number) ||
           may_pass_deadline(number) || (has(TRANSACTIONAL) && was_answered(number));
}

static void check_order(int index) {
    const struct history_event *began = history_at(index);
    const int worker = began->worker;
    const int number = began->number;
    if (history_count_before(index, BEGAN, worker, number))
        return;
    for (const struct history_event *event = history_at(0); event < began; event++)
        if (is_in_turn(event) && event->worker == worker && event->number > number &&
            must_keep_order(number, event->number))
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
    if (!has(ORDERED) || has(POOL) || has(TASKS) || has(BATCH) || !is_numbered(requeued->number) ||
        requeued->attempt > 1 || requeued->is_late ||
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

/* Each thread may have been about to note one start, or one batch, when the pause returned. */
static void check_pause(int index) {
    const int worker = history_at(index)->worker;
    int starts = 0;
    for (int later = index + 1; later < history_length(); later++) {
        const struct history_event *event = history_at(later);
        if (event->worker == worker && event->kind == RESUMED)
            return;
        if (event->worker == worker && event->kind == BEGAN &&
            ++starts > (has(POOL) ? POOL_SIZE : 1) * (int)plan.batch_size)
            history_fail(event->number, "paused: worker %d began %d", worker, event->number);
    }
}

/* A start is noted a moment after it is counted. So a span begins at an event that precedes the
 * counting: the worker's opening, or without a pool or batches the start before. */
static void check_rate(int index) {
    enum { TOLERANCE_MS = 2 };
    const struct history_event *began = history_at(index);
    unsigned starts = 1;
    for (int earlier = index - 1; earlier >= 0; earlier--) {
        const struct history_event *event = history_at(earlier);
        if (event->worker != began->worker || (event->kind != BEGAN && event->kind != OPENING))
            continue;
        const instant span = clock_add_ms(began->time, TOLERANCE_MS) - event->time;
        if ((event->kind == OPENING || !(has(POOL) || has(BATCH))) &&
            starts > plan.max_burst + span * MOST_PER_SECOND / NS_PER_SECOND)
            history_fail(began->number, "rate: worker %d began %u messages in %d ms", began->worker,
                         starts, (int)(span / NS_PER_MS));
        starts++;
    }
}

/* ---- Memory ---- */

/* The bodies that max_bytes lets a listener hold. A pack that is larger is held alone. */
static long most_bodies(void) {
    const long in_pack = is_kind(SERVER) ? PACK_BYTES / BODY_SIZE : MOST_IN_BURST;
    /* On a quorum queue it bounds only what comes after the first window. An exclusive consumer
     * cannot lower its prefetch. */
    if (!has(MAX_BYTES) || plan_queue_is_quorum() || has(EXCLUSIVE))
        return LAST_MESSAGE;
    /* It counts a body as it travels, and a compressed one has over half its size. */
    return (has(PACKED) ? in_pack : (long)plan.max_bodies) * (has(COMPRESSED) ? 2 : 1);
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
    long deliveries = window() + worker->unsettled + has(ORDERED);
    /* A batch stays in memory until its handler returns. So does a redelivery that ended it. */
    if (has(BATCH))
        deliveries += worker->unsettled * ((long)plan.batch_size - 1) + 1;
    /* One that is handed back while it waits for the database stays until its next try is due. */
    if (has(TRANSACTIONAL))
        deliveries += has(POOL) ? POOL_SIZE : 1;
    /* A retry that waits in memory does not count against the prefetch. */
    if (has(BROKER_REJECTS))
        deliveries += history_count(RETRIED, worker->id, ANY);
    /* A delivery is a block and its message another. A pack is a third, with all its bodies. mem://
     * shares the sender's messages, and counts as the broker's the copies that it makes. */
    const long blocks_each = (has(PACKED) ? 2 : 1) + (plan.transport == ON_RABBITMQ);
    /* A delayed message is copied, to remove what led it through the delay. */
    const long delayed = has(DELAYED) ? ROUNDS * DELAYED_IN_ROUND : 0;
    const long copies = delayed < deliveries ? delayed : deliveries;
    return worker->memory.blocks <= blocks_each * deliveries + copies &&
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

/* ---- Priorities, delays and ids ---- */

/* From then on, the order in which handlers begin is no longer that of the queue's deliveries. */
static int first_disturbance(void) {
    int index = 0;
    for (; index < history_length(); index++) {
        const struct history_event *event = history_at(index);
        if (event->kind == WAS_CUT || event->kind == CRASHED || event->kind == CLOSING ||
            (event->kind == OPENING && event->worker > 1))
            break;
    }
    return index;
}

/* Once the queue has it, a message waits only for the lower ones that the worker already holds. */
static void check_priority(int index) {
    const int number = history_at(index)->number;
    if (is_kind(SERVER) || plan_queue_is_quorum() || has(ORDERED) || has(POOL) ||
        !is_numbered(number) || plan.messages[number].twin || may_expire(number) ||
        !happened(BEGAN, ANY, number))
        return;
    const long held = history_count_before(index, OPENING, ANY, ANY)
                          ? (long)plan.prefetch * (has(PACKED) ? MOST_IN_BURST : 1)
                          : 0;
    const int end = first_disturbance();
    long ahead = 0;
    for (int later = index + 1; later < end && !history_count_before(later + 1, BEGAN, ANY, number);
         later++) {
        const struct history_event *event = history_at(later);
        ahead += event->kind == BEGAN && !history_count_before(later, BEGAN, ANY, event->number) &&
                 plan.messages[event->number].priority < plan.messages[number].priority;
    }
    if (ahead > held)
        history_fail(number, "priority: message %d waited for %ld of a lower priority", number,
                     ahead);
}

static void check_not_early(int index) {
    const struct history_event *sending = history_at(index);
    const int number = sending->number;
    const instant due = clock_add_ms(sending->time, plan.messages[number].delay_ms);
    for (const struct history_event *event = sending; event < history_at(history_length()); event++)
        if (event->kind == BEGAN && event->number == number && event->time < due)
            history_fail(number, "early: message %d began before its delay of %u ms was over",
                         number, plan.messages[number].delay_ms);
}

/* A request keeps its id, shares it only with its twin, and says so when it comes again unasked. */
static void check_request_id(int index) {
    const struct history_event *began = history_at(index);
    const int number = began->number;
    for (const struct history_event *event = history_at(0); event <= began; event++) {
        const bool is_same_call =
            event->number == number || event->number == plan.messages[number].twin;
        if (event->kind == BEGAN &&
            (!*began->text || is_same_call != (strcmp(event->text, began->text) == 0)))
            history_fail(number, "id: call %d has \"%s\", and call %d had \"%s\"", number,
                         began->text, event->number, event->text);
    }
    if (!began->is_redelivered && history_count_before(index, BEGAN, ANY, number) &&
        !happened(RETRIED, ANY, number))
        history_fail(number, "id: call %d came again, but not as redelivered", number);
}

/* ---- All of them ---- */

static void check_event(int index) {
    const struct history_event *event = history_at(index);
    const int number = event->number;
    if (event->kind == DEAD_LETTER && !is_true_reason(event))
        history_fail(number, "false reason: dead letter %d says \"%s\"", number, event->text);
    if (event->kind == BROKER_DEAD_LETTER && !is_true_broker_reason(event))
        history_fail(number, "false reason: the broker dead-lettered %d as \"%s\"", number,
                     event->text);
    if (event->kind == DEAD_LETTER && has(BROKER_REJECTS))
        history_fail(number, "misrouted: dead letter %d was not left to the broker", number);
    if (is_decoy(number) && event->kind != SENT && event->kind != CALL_ENDED)
        history_fail(number, "misrouted: message %d matches no binding, but came", number);
    if (event->kind == SENT && has(PRIORITY))
        check_priority(index);
    if (event->kind == SENDING)
        check_not_early(index);
    if (event->kind == BEGAN && is_kind(SERVER))
        check_request_id(index);
    if (event->kind == CALL_ENDED && !is_true_ending(event))
        history_fail(number, "false reason: call %d ended with %d %s", number, event->code,
                     event->text);
    if (event->kind == SKIPPED && !may_skip())
        history_fail(number, "false reason: %d was skipped, though nothing was missing", number);
    if (event->is_late &&
        !(has(ACCEPT_LATE) &&
          may_be_late(number, history_count_before(index, SKIPPED, event->worker, number))))
        history_fail(number, "false reason: message %d was handled as late", number);
    if (event->kind == BEGAN && is_unsigned(number))
        history_fail(number, "unsigned: message %d reached the handler", number);
    if (event->kind == BEGAN)
        check_not_a_duplicate(index);
    if (event->kind == BEGAN && has(RATE_LIMIT))
        check_rate(index);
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
