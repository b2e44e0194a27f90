/* A crash mark, on a channel of its own. The I/O thread owns it. */
#include "endpoints/receive/crash_mark.h"

#include "channel/broker_error.h"
#include "core/container.h"
#include "core/error.h"
#include "exchange/names.h"

#include <limits.h>

enum {
    SLOT_COUNT = 32,
    MOST_MARKS = 64, /* Of a node. Each takes a channel. */
    EXTRA_SLOTS = 2, /* That a clean-up counts past its own. */
    ANSWER_TIMEOUT_MS = 2000,
    /* A mark has no consumer between its declaration and its owner's consume, and while its owner
     * reconnects. So it counts as abandoned only if a second count, this much later, agrees. */
    RECOUNT_MS = 100,
    POISON_RECOUNT_MS = 2000,
    EXPIRY_MS = 24 * 60 * 60 * 1000,
};

enum mark_state { COUNTING, PAUSING, COUNTED, DECLARING, CONSUMING, HELD, DELETING, DONE };

struct crash_mark {
    warren_node *node;
    struct deferred_call *notify; /* NULL once its owner has freed it. */
    char digest[DIGEST_TEXT_SIZE];
    unsigned poison_from;
    enum mark_state state;
    enum mark_state asked_in; /* The state whose command awaits its answer, or DONE. */
    bool cleans_up; /* Once its own slot is deleted, it counts and deletes the abandoned ones. */
    unsigned last_slot; /* A count ends at the first free slot from this one on. */
    bool is_given_up;   /* Its owner no longer waits for it, so nothing is timed. */
    unsigned slot;      /* The one that it counts, takes or deletes, from 0. */
    uint32_t own_slot;  /* These three have a bit for each slot. */
    uint32_t first_count;
    uint32_t to_delete;
    struct crash_count count;
    struct channel channel;
    struct connection_observer observer;
    struct timer timer;
};

static void advance(struct crash_mark *mark);

static uint32_t bit_of(unsigned slot) {
    return UINT32_C(1) << slot;
}

bool crash_mark_is_busy(const struct crash_mark *mark) {
    return !mark->is_given_up && mark->state != COUNTED && mark->state != HELD &&
           mark->state != DONE;
}

static void enter(struct crash_mark *mark, enum mark_state state) {
    struct loop *loop = &mark->node->loop;
    mark->state = state;
    const bool is_busy = crash_mark_is_busy(mark);
    timer_set(&loop->timers, &mark->timer, is_busy ? clock_after_ms(ANSWER_TIMEOUT_MS) : NEVER);
    if (!is_busy && mark->notify)
        loop_defer(loop, mark->notify);
}

static void begin_counting(struct crash_mark *mark) {
    mark->slot = 0;
    mark->count = (struct crash_count){0};
    enter(mark, COUNTING);
}

static void begin_deleting(struct crash_mark *mark) {
    mark->to_delete |= mark->own_slot;
    mark->own_slot = 0;
    if (!mark->to_delete && mark->cleans_up)
        begin_counting(mark);
    else
        enter(mark, mark->to_delete ? DELETING : DONE);
}

static void fail(struct crash_mark *mark) {
    mark->count = (struct crash_count){.has_failed = true};
    mark->is_given_up = true;
    mark->cleans_up = false;
    begin_deleting(mark);
}

/* A mark needs a channel and a queue. `error` may be NULL. */
static void warn_of_limit(const struct crash_mark *mark, const warren_error *error) {
    if (mark->node->crashes.has_warned_of_limit || !error || error->kind != WARREN_FULL)
        return;
    mark->node->crashes.has_warned_of_limit = true;
    log_write(&mark->node->log, WARREN_LOG_WARNING, NULL,
              "this node counts no crashes while the broker has no room for a crash mark: %s",
              error->message);
}

static void note_denial(const struct crash_mark *mark, const warren_error *error) {
    if (clock_now() < mark->node->crashes.denied_until)
        return;
    if (!mark->node->crashes.denials)
        log_write(&mark->node->log, WARREN_LOG_WARNING, NULL,
                  "this node counts no crashes, because its user may not configure and read "
                  "\"%s.crash.*\": %s",
                  mark->node->settings.space, error->message);
    mark->node->crashes.denied_until =
        clock_after_ms(broker_error_denial_pause_ms(mark->node->crashes.denials++));
}

static bool open_channel(struct crash_mark *mark) {
    warren_error error;
    if (channel_open(&mark->channel, &error))
        return true;
    warn_of_limit(mark, &error);
    return false;
}

/* ---- Commands ---- */

static void ask(struct crash_mark *mark, struct command command) {
    name_format(command.queue, "queue name", NULL, NAME_OF_CRASH_MARK, mark->node->settings.space,
                mark->digest, mark->slot + 1);
    /* If this fails the channel is ending, and on_ended follows. */
    mark->asked_in = channel_command(&mark->channel, &command, NULL) ? mark->state : DONE;
    json_decref(command.arguments);
}

static void ask_next(struct crash_mark *mark) {
    if (mark->state == COUNTING) {
        ask(mark, (struct command){.kind = COMMAND_DECLARE_QUEUE, .passive = true});
    } else if (mark->state == DECLARING) {
        mark->own_slot = bit_of(mark->slot);
        ask(mark, (struct command){.kind = COMMAND_DECLARE_QUEUE,
                                   .durable = true,
                                   .arguments = json_pack("{s:s, s:i}", "x-queue-type", "classic",
                                                          "x-expires", EXPIRY_MS)});
    } else if (mark->state == CONSUMING) {
        ask(mark, (struct command){.kind = COMMAND_CONSUME, .exclusive = true});
    } else {
        /* Highest first. A count ends at a gap, and would miss what a death now left behind one. */
        mark->slot = SLOT_COUNT - 1 - (unsigned)__builtin_clz(mark->to_delete);
        ask(mark, (struct command){.kind = COMMAND_DELETE_QUEUE});
    }
}

static void finish(struct crash_mark *mark) {
    channel_close(&mark->channel);
    if (mark->notify || mark->channel.state != CHANNEL_CLOSED)
        return;
    connection_forget(mark->channel.connection, &mark->observer);
    mark->node->crashes.mark_count--;
    free(mark);
}

/* May free the mark, if its owner has. */
static void advance(struct crash_mark *mark) {
    const enum mark_state state = mark->state;
    const bool has_command =
        state == COUNTING || state == DECLARING || state == CONSUMING || state == DELETING;
    const struct connection *connection = mark->channel.connection;
    /* An open channel also keeps a closing node from leaving during a pause. */
    const bool needs_channel = has_command || state == PAUSING;
    const bool can_go_on = !connection->leaving || connection_is_up(connection);
    if (needs_channel && can_go_on && mark->channel.state == CHANNEL_CLOSED)
        open_channel(mark);
    if (needs_channel && !mark->channel.number &&
        (!can_go_on || mark->channel.state == CHANNEL_CLOSED)) {
        mark->to_delete = mark->own_slot = 0;
        fail(mark);
    }
    if (mark->state == DONE)
        finish(mark);
    else if (has_command && mark->channel.is_open && mark->asked_in == DONE)
        ask_next(mark);
}

/* ---- Answers ---- */

static void end_count(struct crash_mark *mark) {
    struct crash_count *count = &mark->count;
    const bool is_first = !mark->first_count;
    if (!is_first)
        count->abandoned_slots &= mark->first_count;
    count->abandoned = (unsigned)__builtin_popcount(count->abandoned_slots);
    if (is_first && count->abandoned) {
        const bool may_be_poison = count->abandoned >= mark->poison_from;
        mark->first_count = count->abandoned_slots;
        mark->state = PAUSING;
        timer_set(&mark->node->loop.timers, &mark->timer,
                  clock_after_ms(may_be_poison ? POISON_RECOUNT_MS : RECOUNT_MS));
    } else if (mark->cleans_up) {
        mark->cleans_up = false;
        mark->to_delete = count->abandoned_slots;
        begin_deleting(mark);
    } else {
        enter(mark, COUNTED);
    }
}

static void count_next_slot(struct crash_mark *mark, bool is_free) {
    if ((is_free && mark->slot >= mark->last_slot) || ++mark->slot == SLOT_COUNT)
        end_count(mark);
}

static void on_answered(struct channel *channel, const struct answer *answer) {
    struct crash_mark *mark = CONTAINER_OF(channel, struct crash_mark, channel);
    const enum mark_state step = mark->asked_in == mark->state ? mark->state : DONE;
    mark->asked_in = DONE;
    if (step == COUNTING) {
        mark->count.has_live_owner |= answer->consumers > 0;
        mark->count.abandoned_slots |= answer->consumers ? 0 : bit_of(mark->slot);
        count_next_slot(mark, false);
    } else if (step == DECLARING || step == CONSUMING) {
        if (step == CONSUMING)
            mark->node->crashes.denials = 0;
        enter(mark, step == DECLARING ? CONSUMING : HELD);
    } else if (step == DELETING) {
        mark->to_delete &= ~bit_of(mark->slot);
        begin_deleting(mark);
    }
    advance(mark);
}

/* Two workers chose the same slot, and the other was first. */
static void try_next_slot(struct crash_mark *mark) {
    mark->count.has_live_owner = true;
    enter(mark, ++mark->slot < SLOT_COUNT ? DECLARING : COUNTED);
}

static void on_ended(struct channel *channel, const warren_error *error) {
    struct crash_mark *mark = CONTAINER_OF(channel, struct crash_mark, channel);
    warn_of_limit(mark, error);
    const bool is_refusal = error && channel->state != CHANNEL_RECOVERING;
    const enum mark_state refused = is_refusal ? mark->asked_in : DONE;
    mark->asked_in = DONE;
    if (refused != DONE && refused != COUNTING) {
        mark->own_slot = 0; /* It is not ours, or cannot be deleted. */
        mark->to_delete &= ~bit_of(mark->slot);
    }
    const bool is_denied = refused != DONE && broker_error_is_denial(error);
    if (is_denied)
        note_denial(mark, error);
    if (refused == COUNTING && mark->state == COUNTING && error->kind == WARREN_NOT_FOUND)
        count_next_slot(mark, true);
    else if (refused == CONSUMING && mark->state == CONSUMING && !is_denied)
        try_next_slot(mark);
    else if (mark->state != DONE)
        fail(mark);
    advance(mark);
}

static void on_opened(struct channel *channel) {
    advance(CONTAINER_OF(channel, struct crash_mark, channel));
}

/* Someone has deleted the queue, so the slot may soon be another worker's. */
static void on_cancelled(struct channel *channel) {
    struct crash_mark *mark = CONTAINER_OF(channel, struct crash_mark, channel);
    if (mark->state != HELD)
        return;
    mark->own_slot = 0;
    enter(mark, COUNTED);
}

/* Nothing is meant to be in a mark. */
static void on_delivered(struct channel *channel, const struct arrival *arrival) {
    channel_settle(channel, arrival->tag, SETTLE_ACK, false, NULL);
}

static void on_timer(struct timer *timer) {
    struct crash_mark *mark = CONTAINER_OF(timer, struct crash_mark, timer);
    if (mark->state == PAUSING)
        begin_counting(mark);
    else
        fail(mark);
    advance(mark);
}

/* A mark is held until its message is settled, which may need a new retry or dead-letter queue. If
 * the mark had the last place, they would wait for each other. */
static void give_up_place(struct crash_mark *mark) {
    warren_error error;
    error_set(&error, WARREN_FULL, "the broker is at a limit on queues");
    warn_of_limit(mark, &error);
    fail(mark);
    advance(mark);
}

static void on_connection(struct connection_observer *observer, enum connection_event event) {
    struct crash_mark *mark = CONTAINER_OF(observer, struct crash_mark, observer);
    if (event == CONNECTION_LEAVING || event == CONNECTION_ENDED)
        advance(mark);
    else if (event == CONNECTION_AT_QUEUE_LIMIT && mark->state == HELD)
        give_up_place(mark);
}

/* ---- For its owner ---- */

struct crash_mark *crash_mark_new(warren_node *node, const char digest[DIGEST_TEXT_SIZE],
                                  unsigned poison_from, struct deferred_call *notify) {
    static const struct channel_events events = {
        .opened = on_opened,
        .ended = on_ended,
        .answered = on_answered,
        .delivered = on_delivered,
        .cancelled = on_cancelled,
    };
    struct crash_mark *mark =
        node->crashes.mark_count < MOST_MARKS && clock_now() >= node->crashes.denied_until
            ? malloc(sizeof *mark)
            : NULL;
    if (!mark)
        return NULL;
    *mark = (struct crash_mark){
        .node = node,
        .notify = notify,
        .poison_from = poison_from,
        .asked_in = DONE,
        .observer.notify = on_connection,
        .timer.expired = on_timer,
    };
    memcpy(mark->digest, digest, DIGEST_TEXT_SIZE);
    channel_init(&mark->channel, &node->connection, CHANNEL_RECEIVING, &events);
    if (!open_channel(mark)) {
        free(mark);
        return NULL;
    }
    connection_observe(&node->connection, &mark->observer);
    mark->node->crashes.mark_count++;
    begin_counting(mark);
    return mark;
}

struct crash_count crash_mark_count(const struct crash_mark *mark) {
    return mark->count;
}

void crash_mark_take(struct crash_mark *mark) {
    if (mark->state != COUNTED || mark->slot >= SLOT_COUNT)
        return;
    enter(mark, DECLARING);
    advance(mark);
}

bool crash_mark_is_held(const struct crash_mark *mark) {
    return mark->state == HELD;
}

void crash_mark_delete(struct crash_mark *mark, uint32_t other_slots) {
    mark->to_delete |= other_slots;
    begin_deleting(mark);
    advance(mark);
}

void crash_mark_free(struct crash_mark *mark) {
    if (!mark)
        return;
    mark->notify = NULL;
    begin_deleting(mark);
    advance(mark);
}

void crash_mark_free_with_abandoned(struct crash_mark *mark, uint32_t known_slots) {
    mark->to_delete |= known_slots; /* After a lost connection, its own slot is already there. */
    mark->cleans_up = true;
    mark->is_given_up = false;
    mark->last_slot = mark->slot + EXTRA_SLOTS;
    mark->first_count = 0;
    crash_mark_free(mark);
}

void crash_marks_delete(warren_node *node, const char digest[DIGEST_TEXT_SIZE], uint32_t slots) {
    struct crash_mark *mark = crash_mark_new(node, digest, UINT_MAX, NULL);
    if (!mark)
        return;
    mark->to_delete = slots;
    crash_mark_free(mark);
}
