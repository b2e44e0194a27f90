/* Lets a handler's work count although the broker closed its channel, as for a consumer timeout.
 * Whatever closed the channel would probably do so again on each run.
 *
 * The listener remembers such a run. When the message comes again, the redelivery waits for that
 * run and gets its verdict. A message that keeps timing out goes to the dead letters.
 *
 * The first stage runs on the I/O thread, and the second on the handler's, under the lock. */
#include "endpoints/receive/stage_lost_ack.h"

#include "core/error.h"
#include "core/limits.h"
#include "endpoints/receive/listener.h"
#include "endpoints/receive/message_match.h"
#include "endpoints/receive/settlement.h"

#include <string.h>

enum { MOST_RUNS = 4096, KEPT_MS = 24 * 60 * 60 * 1000 };

struct result {
    enum verdict verdict;
    warren_message *reply;
    bool is_admitted;
    char *reason;
};

struct lost_run {
    uint64_t id;
    warren_message *message;
    unsigned running; /* Handlers that have it from an earlier channel. */
    bool is_done;
    struct result result;
    unsigned losses; /* After the first, and only those that it is to blame for. */
    char cause[WARREN_ERROR_MESSAGE_SIZE];
    instant lost_at;
    struct delivery *redelivery; /* While the consumer holds one. */
    bool is_awaited;             /* The redelivery is claimed, and waits for a handler's verdict. */
    instant taken_at;
    TAILQ_ENTRY(lost_run) link;
    char key[];
};

struct lost_acks {
    struct stage stage;
    pthread_mutex_t lock;
    TAILQ_HEAD(, lost_run) runs; /* Oldest first. Only the I/O thread changes the list. */
    size_t count;
    size_t bytes;
    uint64_t latest_id;
};

struct lost_ack_state {
    _Atomic uint64_t run_id; /* Or 0. */
    atomic_bool is_stand_in; /* It gets an earlier run's verdict, and no handler. */
    bool is_running;         /* It counts in its run's `running`. */
};

struct start_stage {
    struct stage stage;
    struct lost_acks *lost;
};

/* ---- The runs, under the lock ---- */

static struct lost_run *find(const struct lost_acks *lost, uint64_t id) {
    struct lost_run *run = TAILQ_FIRST(&lost->runs);
    while (run && run->id != id)
        run = TAILQ_NEXT(run, link);
    return run;
}

static void clear_result(struct lost_acks *lost, struct lost_run *run) {
    lost->bytes -= warren_message_size(run->result.reply);
    warren_message_release(run->result.reply);
    free(run->result.reason);
}

static void forget(struct lost_acks *lost, struct lost_run *run) {
    TAILQ_REMOVE(&lost->runs, run, link);
    lost->count--;
    lost->bytes -= run->message->size;
    clear_result(lost, run);
    warren_message_release(run->message);
    free(run);
}

/* A message that another worker has finished never comes again. */
static void forget_old(struct lost_acks *lost) {
    const instant now = clock_now();
    for (struct lost_run *run = TAILQ_FIRST(&lost->runs), *next = NULL; run; run = next) {
        next = TAILQ_NEXT(run, link);
        if (lost->count < MOST_RUNS && now < clock_add_ms(run->lost_at, KEPT_MS) &&
            (lost->bytes <= LIMIT_REMEMBERED_BYTES || !next))
            return;
        if (!run->redelivery)
            forget(lost, run);
    }
}

/* Without memory the message is handled again. */
static struct lost_run *remember(struct lost_acks *lost, const struct delivery *delivery) {
    forget_old(lost);
    const size_t key_size = strlen(delivery->route.key) + 1;
    struct lost_run *run = calloc(1, sizeof *run + key_size);
    if (!run)
        return NULL;
    run->id = ++lost->latest_id;
    run->message = warren_message_ref(delivery->arrived);
    run->lost_at = clock_now();
    memcpy(run->key, delivery->route.key, key_size);
    TAILQ_INSERT_TAIL(&lost->runs, run, link);
    lost->count++;
    lost->bytes += run->message->size;
    return run;
}

/* A rejection stands, since it may be for a reply that the broker will never take. */
static void note_verdict(struct lost_acks *lost, struct lost_run *run,
                         const struct delivery *delivery) {
    const enum verdict verdict = delivery->verdict;
    if (verdict == VERDICT_REQUEUE || verdict == VERDICT_HAND_BACK ||
        (run->is_done && verdict != VERDICT_REJECT))
        return;
    clear_result(lost, run);
    run->is_done = true;
    run->result = (struct result){
        /* A private queue's retry or dead letter is sent even without the channel. */
        .verdict = consumer_redelivers(&delivery->listener->consumer) ? verdict : VERDICT_ACK,
        .reply = verdict == VERDICT_ACK ? warren_message_ref(delivery->reply) : NULL,
        .is_admitted = delivery->is_admitted,
        .reason = delivery->reason ? strdup(delivery->reason) : NULL,
    };
    lost->bytes += warren_message_size(run->result.reply);
}

/* ---- Settling a redelivery, which is claimed ---- */

/* What to do once the lock is released, since settling calls other stages. */
struct ending {
    struct delivery *delivery; /* NULL if there is nothing to do. */
    bool gives_up;
    struct result result;
    char reason[REASON_SIZE];
};

static bool has_no_runs_left(const struct lost_acks *lost, const struct lost_run *run) {
    return !run->is_done && run->losses >= lost->stage.listener->retry.crashes;
}

static void plan_ending(struct ending *ending, const struct lost_run *run) {
    ending->delivery = run->redelivery;
    ending->gives_up = !run->is_done;
    ending->result = run->result;
    warren_message_ref(run->result.reply);
    if (ending->gives_up)
        text_format(ending->reason, sizeof ending->reason,
                    "the broker took it back from its handler %u times: %s", run->losses + 1,
                    run->cause);
    else
        text_format(ending->reason, sizeof ending->reason, "%s",
                    run->result.reason ? run->result.reason : "");
}

/* The reply is sent again, since there may have been no channel for it the first time. */
static void end(const struct ending *ending) {
    struct delivery *delivery = ending->delivery;
    if (!delivery)
        return;
    if (ending->gives_up) {
        settle_as_dead(delivery, CODE_INTERNAL, "unacknowledged", ending->reason);
    } else if (settlement_begin(delivery)) {
        delivery->is_admitted = ending->result.is_admitted;
        settlement_finish(delivery, ending->result.verdict, ending->result.reply,
                          ending->reason[0] ? ending->reason : NULL);
    }
}

static bool is_acknowledged(const struct lost_run *run) {
    return run->is_done && run->result.verdict == VERDICT_ACK;
}

/* ---- On the I/O thread ---- */

static struct lost_run *find_match(const struct lost_acks *lost, const struct delivery *delivery) {
    struct lost_run *run = TAILQ_FIRST(&lost->runs);
    while (run && (run->redelivery || strcmp(run->key, delivery->route.key) != 0 ||
                   !message_matches(run->message, delivery->arrived)))
        run = TAILQ_NEXT(run, link);
    return run;
}

/* Any verdict but an acknowledgement waits for the second stage, because an ordering expects the
 * message again. A program that pulls may have dropped its delivery, so nothing waits for that.
 * What this consumer returned itself is another message, however much it looks the same. */
static bool offer_on_arrival(struct stage *stage, struct delivery *delivery) {
    struct lost_acks *lost = (struct lost_acks *)stage;
    if (!lost->count || !delivery->receipt.may_follow_crash)
        return true;
    struct lost_ack_state *state = stage_state(stage, delivery);
    struct ending ending = {0};
    pthread_mutex_lock(&lost->lock);
    forget_old(lost);
    struct lost_run *run = find_match(lost, delivery);
    if (run) {
        state->run_id = run->id;
        run->redelivery = delivery;
        run->taken_at = clock_now();
        const bool must_wait = !run->is_done && run->running && !stage->listener->type->is_pulled;
        state->is_stand_in = (must_wait || is_acknowledged(run)) && delivery_claim(delivery);
        run->is_awaited = state->is_stand_in && must_wait && !has_no_runs_left(lost, run);
        if (state->is_stand_in && !run->is_awaited)
            plan_ending(&ending, run);
    }
    pthread_mutex_unlock(&lost->lock);
    end(&ending);
    return !state->is_stand_in;
}

/* A timeout strikes all that the channel holds, and any other error all that wait there. */
static bool is_to_blame(const struct consumer_timeout *timeout, const struct lost_run *run) {
    if (!timeout->has_struck)
        return !run->is_awaited;
    return clock_now() >= clock_add_ms(run->taken_at, timeout->known_ms - timeout->known_ms / 4);
}

static void note_loss(struct lost_acks *lost, struct lost_run *run, struct delivery *delivery) {
    const struct consumer_timeout *timeout = &delivery->listener->consumer.timeout;
    struct lost_ack_state *state = stage_state(&lost->stage, delivery);
    if (run)
        run->losses += is_to_blame(timeout, run);
    else if (!(run = remember(lost, delivery)))
        return;
    state->run_id = run->id;
    run->lost_at = clock_now();
    text_format(run->cause, sizeof run->cause, "%s", timeout->cause->message);
    if (state->is_stand_in)
        return;
    /* A streaming reply breaks off with its channel, so it is not worth waiting for. */
    state->is_running =
        !delivery->is_carried_out &&
        !attachment_peek(&delivery->conversation.attachments[CONVERSATION_REPLY_STREAM]);
    run->running += state->is_running;
    if (delivery->is_carried_out)
        note_verdict(lost, run, delivery);
}

static void released(struct stage *stage, struct delivery *delivery, bool comes_again) {
    struct lost_acks *lost = (struct lost_acks *)stage;
    const struct lost_ack_state *state = stage_state(stage, delivery);
    const bool is_lost =
        stage->listener->consumer.timeout.cause && delivery->receipt.claim == CLAIM_TAKEN;
    if (!state->run_id && !is_lost)
        return;
    pthread_mutex_lock(&lost->lock);
    struct lost_run *run = find(lost, state->run_id);
    const bool was_waiting = run && run->is_awaited;
    if (is_lost)
        note_loss(lost, run, delivery);
    if (run) {
        run->redelivery = NULL;
        run->is_awaited = false;
        if (!comes_again && !is_lost)
            forget(lost, run);
    }
    pthread_mutex_unlock(&lost->lock);
    if (was_waiting)
        settle(delivery, VERDICT_HAND_BACK);
}

static void settled_late(struct stage *stage, struct delivery *delivery) {
    struct lost_acks *lost = (struct lost_acks *)stage;
    struct lost_ack_state *state = stage_state(stage, delivery);
    if (!state->run_id)
        return;
    struct ending ending = {0};
    struct delivery *returned = NULL;
    pthread_mutex_lock(&lost->lock);
    struct lost_run *run = find(lost, state->run_id);
    if (run) {
        run->running -= state->is_running;
        note_verdict(lost, run, delivery);
    }
    state->is_running = false;
    if (run && run->is_awaited && (run->is_done || !run->running)) {
        run->is_awaited = false;
        if (is_acknowledged(run))
            plan_ending(&ending, run);
        else
            returned = run->redelivery;
    }
    pthread_mutex_unlock(&lost->lock);
    end(&ending);
    if (returned)
        settle(returned, VERDICT_HAND_BACK);
}

static void destroy(struct stage *stage) {
    struct lost_acks *lost = (struct lost_acks *)stage;
    for (struct lost_run *run = TAILQ_FIRST(&lost->runs), *next = NULL; run; run = next) {
        next = TAILQ_NEXT(run, link);
        forget(lost, run);
    }
    pthread_mutex_destroy(&lost->lock);
}

/* ---- On the handler's thread ---- */

static bool offer_at_start(struct stage *stage, struct delivery *delivery) {
    struct lost_acks *lost = ((struct start_stage *)stage)->lost;
    struct lost_ack_state *state = stage_state(&lost->stage, delivery);
    if (!state->run_id)
        return true;
    struct ending ending = {0};
    pthread_mutex_lock(&lost->lock);
    struct lost_run *run = find(lost, state->run_id);
    if (run && run->redelivery == delivery) {
        run->taken_at = clock_now();
        state->is_stand_in = run->is_done || has_no_runs_left(lost, run);
        if (state->is_stand_in)
            plan_ending(&ending, run);
    }
    pthread_mutex_unlock(&lost->lock);
    end(&ending);
    return !ending.delivery;
}

static const struct stage_type arrival_type = {
    .position = STAGE_ARRIVAL,
    .size = sizeof(struct lost_acks),
    .state_size = sizeof(struct lost_ack_state),
    .offer = offer_on_arrival,
    .released = released,
    .settled_late = settled_late,
    .destroy = destroy,
};

bool stage_lost_ack_add(warren_listener *listener, warren_error *error) {
    struct lost_acks *lost = pipeline_add(listener, &arrival_type, error);
    if (!lost)
        return false;
    pthread_mutex_init(&lost->lock, NULL);
    TAILQ_INIT(&lost->runs);
    return true;
}

bool stage_lost_ack_add_start(warren_listener *listener, warren_error *error) {
    static const struct stage_type type = {
        .position = STAGE_START, .size = sizeof(struct start_stage), .offer = offer_at_start};
    struct start_stage *start = pipeline_add(listener, &type, error);
    if (start)
        start->lost = pipeline_find(listener, &arrival_type);
    return start != NULL;
}
