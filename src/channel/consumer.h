/* A standing consumer on a channel of its own. It keeps comparing what the broker has with what is
 * wanted and takes the next step, so starting, pausing, repairing and closing are one mechanism.
 * The I/O thread owns it. */
#ifndef CHANNEL_CONSUMER_H
#define CHANNEL_CONSUMER_H

#include "channel/adaptive_prefetch.h"
#include "channel/byte_limit.h"
#include "channel/cancel_guard.h"
#include "channel/cancel_timing.h"
#include "channel/connection.h"
#include "channel/consumer_timeout.h"
#include "channel/delivery_limit.h"
#include "channel/pack_share.h"
#include "channel/publish_then_ack.h"
#include "channel/redelivery.h"
#include "channel/restorer.h"
#include "channel/return_check.h"
#include "channel/unacked.h"
#include "channel/unpacker.h"
#include "channel/wait_limit.h"

/* The command that waits for its answer. */
enum consumer_question {
    ASKED_NOTHING,
    ASKED_DECLARATIONS, /* Several may be unanswered. */
    ASKED_TYPE,
    ASKED_AUTO_DELETE,
    ASKED_PREFETCH,
    ASKED_CONSUME,
    ASKED_COUNTS,
    ASKED_CANCEL,
    ASKED_DELETE,
};

struct consumer;

struct consumer_events {
    /* Must call consumer_hold, consumer_pass or consumer_restart. */
    void (*arrived)(struct consumer *consumer, const struct arrival *arrival);
    /* The consumer no longer holds the receipt: it was settled or recalled, or its channel ended.
     * `comes_again` says that the message will be delivered again, here or to another consumer. */
    void (*released)(struct receipt *receipt, bool comes_again);
    /* Optional. It has recalled and released every delivery that no handler had claimed. */
    void (*recalled)(struct consumer *consumer);
    /* For an owner that sends replies. The broker will not take `reply`. `receipt` is the one that
     * waits for it, which the owner must now settle, or NULL. */
    void (*reply_refused)(const struct reply *reply, struct receipt *receipt,
                          const warren_error *error);
    /* For an owner that sends copies. The one that `receipt` waits for is too large for the broker,
     * or the user may not send it. Returns false if the owner has no other way to settle the
     * receipt. */
    bool (*copy_refused)(struct receipt *receipt, const warren_error *error);
    /* These four are for an owner that sets `delivery_limit`. */
    struct arrival (*arrival_of)(const struct receipt *receipt); /* Borrowed. */
    warren_message *(*copy)(const struct arrival *arrival);      /* New and unsealed. */
    struct pool *(*pool_for_returns)(struct consumer *consumer);
    /* One with a short delay. The caller releases its arguments. */
    bool (*describe_retry_queue)(struct consumer *consumer, struct command *declaration);
    /* For an owner whose deliveries may have to wait for a handler. */
    enum handler_load (*load)(struct consumer *consumer);
    /* Optional. It has started to consume, or started again. */
    void (*ready)(struct consumer *consumer);
    /* It is not consuming, and will try again. `is_lost` tells a lost connection from a refusal. */
    void (*interrupted)(struct consumer *consumer, const warren_error *error, bool is_lost);
    /* Optional. It goes on without an exchange or a binding that the broker has refused. */
    void (*refused)(struct consumer *consumer, const warren_error *error);
    /* Optional. After consumer_close. It may free the consumer. */
    void (*closed)(struct consumer *consumer);
};

struct consumer {
    /* Set between consumer_init and consumer_start, on any thread. */
    char queue[NAME_SIZE];
    const char *listener_name; /* For messages. NULL for the node's own consumers. */
    struct declarations declarations;
    /* A refused exchange or binding does not keep it from consuming. May change at any time. */
    bool skips_refused;
    /* The node works without it. If its user lacks the permissions, that is no problem of the
     * node's, and it tries again only rarely. */
    bool is_optional;
    uint16_t prefetch;
    int32_t priority;
    bool is_exclusive;
    bool has_exclusive_queue;
    bool reads_stream;
    struct stream_start start; /* Moves on as deliveries arrive. */
    size_t start_part;         /* In the pack at `start`: the first that has not been taken. */
    bool deletes_queue;        /* When it closes. */
    bool hands_back_on_pause;  /* Else the deliveries that have arrived stay with the owner. */
    bool renames_queue;        /* On each connection, as the old one may still hold the old name. */
    bool splits_packs; /* On stopping, sends on the rest of a pack. Else all of it comes again. */
    /* Even a copy of what only waited says that it is redelivered. If the original's
     * acknowledgement is lost, another consumer may handle that first. */
    bool marks_all_copies;
    /* During a pause it hands nothing back while it holds a pack. A pack that is begun cannot go
     * back, and with a worker pool it may be begun before earlier messages, and so overtake them.
     */
    bool keeps_all_with_packs;

    const struct consumer_events *events;
    struct channel channel;
    struct channel_claim claim;
    struct receipt_list held;
    size_t held_count;
    uint64_t settled_count; /* Of all its receipts so far, those that will not come again. */
    struct redeliveries redeliveries;
    struct byte_limit byte_limit;
    struct delivery_limit delivery_limit;
    struct cancel_guard cancel_guard;
    struct cancel_timing cancel_timing;
    struct return_check return_check;
    struct unpacker unpacker;
    struct unacked unacked;
    struct publish_then_ack outgoing;
    struct adaptive_prefetch adaptive;
    struct pack_share pack_share;
    struct wait_limit wait_limit;
    struct consumer_timeout timeout;
    atomic_uint recalls; /* Counts up as it begins to recall deliveries. Any thread reads it. */
    bool was_saturated;
    struct declaration_run run;
    struct restorer restorer; /* For the declarations that it skipped. */
    bool resumes;             /* Its next channel goes on where the last one stopped. */
    struct problem problem;   /* Why it cannot consume. */
    enum { WANT_CONSUMING, WANT_PAUSED, WANT_STOPPED, WANT_CLOSED } want;
    enum consumer_question asked;
    uint64_t generation;      /* Of the connection that it last had a channel on. */
    instant drain_deadline;   /* How long closing waits for deliveries. */
    instant confirm_deadline; /* And how long for the confirms of its replies and copies. */
    bool is_hurried;          /* It does not wait for `drain_deadline`. */
    bool is_closed;
    bool has_deleted_queue;
    bool may_not_be_classic; /* As the answer to queue_type_query has it. */
    bool has_prefetch;
    bool is_consuming;
    bool was_cancelled; /* By the broker. */
    bool lost_queue;    /* Perhaps: the broker has cancelled it since it last began to consume. */
    bool must_hand_back;
    unsigned failures;
    unsigned replica_waits; /* Refusals for a stream's missing replica that it has not reported. */
    instant ready_since;
    int64_t began_at;   /* When it last began to consume, in seconds since the epoch, or 0. */
    struct timer timer; /* The next repair, or the next deadline of a close. */
};

/* Any thread. Until consumer_start, declarations_clear is all that it takes to undo. */
void consumer_init(struct consumer *consumer, struct connection *connection,
                   const struct consumer_events *events);

/* Any thread, before consumer_start: names the queue PREFIX.RANDOM. */
bool consumer_name_privately(struct consumer *consumer, const char *prefix, warren_error *error);

void consumer_start(struct consumer *consumer);
/* Cancels and hands back. Does nothing without `hands_back_on_pause` or against `cancel_guard`, and
 * on a queue that is quorum, or may be auto-delete, nothing until that has another consumer. */
void consumer_pause(struct consumer *consumer, bool paused);

/* Takes no more, for good, and hands back the deliveries that no handler has taken. */
void consumer_stop(struct consumer *consumer);

/* Stops, and closes once its deliveries are settled. At `deadline` they go back to the queue, and
 * at `confirm_deadline`, if that is set, so do those whose reply or copy has no confirm yet.
 * `closed` follows once, perhaps from inside this call. */
void consumer_close(struct consumer *consumer, instant deadline);

/* Like consumer_close, also after it, but the deliveries that handlers have go back at once. */
void consumer_hurry_close(struct consumer *consumer, instant confirm_deadline);

/* If it is waiting to try again, it does so without the rest of the delay. */
void consumer_repair_now(struct consumer *consumer);

/* Gives up the channel and starts afresh on another. The broker requeues all that was unsettled. */
void consumer_restart(struct consumer *consumer);

/* Takes `declaration`, runs it when it can, and from then on keeps it in the list of declarations.
 */
void consumer_change(struct consumer *consumer, struct declaration *declaration);

/* Draws a new name for a queue that was named privately. Takes effect on the next channel. */
void consumer_rename(struct consumer *consumer);

void consumer_hold(struct consumer *consumer, struct receipt *receipt,
                   const struct arrival *arrival);

/* Releases `receipt`, and holds `next` for the same delivery, as if that had just arrived. */
void consumer_replace_receipt(struct consumer *consumer, struct receipt *receipt,
                              struct receipt *next);

/* Acknowledges an arrival at once. */
void consumer_pass(struct consumer *consumer, const struct arrival *arrival);

/* Does nothing for a receipt of an earlier channel, whose delivery the broker has requeued. */
void consumer_settle(struct consumer *consumer, struct receipt *receipt,
                     enum settlement settlement);

/* Any thread. */
static inline bool consumer_reads_stream(const struct consumer *consumer) {
    return consumer->reads_stream;
}

/* Whether an unacknowledged delivery comes again if the connection is lost. An exclusive queue is
 * deleted with the connection, and a stream's reader resumes after what its handler had taken. Any
 * thread. */
static inline bool consumer_redelivers(const struct consumer *consumer) {
    return !consumer->deletes_queue && !consumer->has_exclusive_queue &&
           !consumer_reads_stream(consumer);
}

/* Whether the broker may be delivering: it consumes, or has asked to. */
static inline bool consumer_may_get_more(const struct consumer *consumer) {
    return consumer->is_consuming || consumer->asked == ASKED_CONSUME;
}

/* Whether its prefetch or its byte limit keeps the broker from delivering more. */
bool consumer_is_saturated(const struct consumer *consumer);

/* Whether that has been so at any time since this was last asked. */
bool consumer_was_saturated(struct consumer *consumer);

/* Whether it holds a delivery that a handler has taken and not settled. */
bool consumer_has_claimed(const struct consumer *consumer);

/* ---- For the consumer's own parts ---- */

/* What it asks of the broker: the owner's prefetch, or less. */
uint16_t consumer_prefetch_in_force(const struct consumer *consumer);

/* Tells the owner, and the node's state, why it is not consuming. */
void consumer_report_interruption(struct consumer *consumer, const warren_error *error);

/* Until it consumes, is paused or stops, the node's report says that it cannot consume. */
void consumer_note_not_restored(struct consumer *consumer);
void consumer_clear_problem(struct consumer *consumer);

/* Takes the next step, if there is one to take. */
void consumer_advance(struct consumer *consumer);
void consumer_note_answer(struct consumer *consumer, const struct answer *answer);

/* For ASKED_TYPE or ASKED_AUTO_DELETE: assumes the worse answer, and asks no more. */
void consumer_forgo_answer(struct consumer *consumer, enum consumer_question question);

/* From its next step on, it cancels and hands back. */
void consumer_begin_pause(struct consumer *consumer);

/* From its next step on, it runs all its declarations again. */
void consumer_rewind_declarations(struct consumer *consumer);

/* On a classic queue that may be auto-delete, a new consumer takes over from the old one. */
static inline bool consumer_resizes_by_replacing(const struct consumer *consumer) {
    return consumer->cancel_guard.is_unanswered && !consumer->may_not_be_classic;
}

static inline bool consumer_may_resize(const struct consumer *consumer) {
    return !consumer->cancel_guard.forbids || consumer_resizes_by_replacing(consumer);
}

static inline bool consumer_may_pause(const struct consumer *consumer) {
    return consumer->hands_back_on_pause &&
           (!consumer->cancel_guard.forbids || consumer->cancel_guard.is_unanswered);
}

/* Until its first delivery, such a reader has no offset to come back to. */
static inline bool consumer_follows_the_end(const struct consumer *consumer) {
    return consumer->start.kind == START_NEXT || consumer->start.kind == START_LAST;
}

static inline struct timer_heap *consumer_timers(const struct consumer *consumer) {
    return &consumer->channel.connection->loop->timers;
}

/* The receipts that count against its prefetch. */
static inline size_t consumer_active_count(const struct consumer *consumer) {
    return consumer->held_count - consumer->unacked.waiting;
}

static inline bool consumer_is_full(const struct consumer *consumer) {
    return consumer->prefetch && consumer_active_count(consumer) >= consumer->prefetch;
}

/* Whether it holds a delivery, with a tag up to `tag`, that a hand-back would return. */
bool consumer_holds_untaken(const struct consumer *consumer, uint64_t tag);

/* `is_first` says that the owner holds no earlier receipt. */
void consumer_settle_tag(struct consumer *consumer, uint64_t tag, enum settlement settlement,
                         bool is_first);

/* In a stream: moves the start past a delivery, and back to one that must come again. */
void consumer_note_offset(struct consumer *consumer, struct receipt *receipt,
                          const warren_message *message);
void consumer_rewind(struct consumer *consumer, int64_t offset, size_t part);

/* Requeues what no handler has taken. With `even_taken`, it also requeues all that is not waiting
 * for the confirm of a reply or a copy. */
void consumer_hand_back(struct consumer *consumer, bool even_taken);

/* The channel has ended. */
void consumer_lose_receipts(struct consumer *consumer);

#endif
