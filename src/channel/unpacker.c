/* The packs that a consumer holds. The I/O thread owns it. */
#include "channel/unpacker.h"

#include "channel/consumer.h"
#include "channel/origin.h"
#include "core/container.h"
#include "core/headers.h"

#include <stdlib.h>

enum { READ_AT_ONCE = 64, WHOLE = UINT16_MAX, REPLY_ON_ITS_WAY_MS = 500 };

/* A skipped part was done before the pack last went back to its queue. */
enum part_state { PART_NEW, PART_RETURNED, PART_HELD, PART_DONE, PART_SKIPPED };

/* A pack, or a plain message that is its own one part. */
struct received_pack {
    struct receipt whole;
    struct arrival arrival;
    size_t count;
    size_t next; /* No earlier part waits. */
    size_t waiting;
    size_t held;
    size_t set_aside;  /* The parts that waited when a copy began to replace it. */
    unsigned refusals; /* Of such copies. */
    instant done_at;   /* Of the latest part. */
    uint8_t *states;
    TAILQ_ENTRY(received_pack) link;
    uint32_t offsets[];
};

static bool is_waiting(const void *received, size_t part) {
    return ((const struct received_pack *)received)->states[part] < PART_HELD;
}

static bool is_begun(const struct received_pack *received) {
    return received->waiting < received->count;
}

static void drop(struct consumer *consumer, struct received_pack *received) {
    consumer->unpacker.waiting -= received->waiting;
    consumer->unpacker.copying -= received->set_aside > 0;
    TAILQ_REMOVE(&consumer->unpacker.packs, received, link);
    confirmed_publish_forget(&received->whole);
    byte_limit_release(consumer, received->whole.size);
    warren_message_release(received->arrival.message);
    free(received);
}

static void finish(struct consumer *consumer, struct received_pack *received,
                   enum settlement settlement) {
    const uint64_t tag = received->arrival.tag;
    const struct receipt *first = TAILQ_FIRST(&consumer->held);
    /* A quorum queue holds back a burst of single acknowledgements. */
    const bool is_first = received->set_aside && (!first || first->tag > tag);
    drop(consumer, received);
    publish_then_ack_flush(consumer);
    consumer_settle_tag(consumer, tag, settlement, is_first);
}

/* ---- Parts that were done before the pack came again ---- */

static void remember_progress(struct consumer *consumer, const struct received_pack *received,
                              enum part_state least) {
    if (consumer_reads_stream(consumer) ||
        (!memchr(received->states, PART_SKIPPED, received->count) &&
         !memchr(received->states, (int)least, received->count)))
        return;
    bool *is_done =
        pack_progress_add(&consumer->unpacker.progress, received->arrival.message, received->count);
    for (size_t part = 0; is_done && part < received->count; part++)
        is_done[part] = received->states[part] >= least;
}

/* Replies that were on their way when the broker closed the channel are lost. */
static void remember_lost_progress(struct consumer *consumer,
                                   const struct received_pack *received) {
    const bool may_lack_reply =
        consumer->channel.published &&
        (!consumer->timeout.has_struck ||
         clock_now() < clock_add_ms(received->done_at, REPLY_ON_ITS_WAY_MS));
    remember_progress(consumer, received, may_lack_reply ? PART_SKIPPED : PART_DONE);
}

static void skip_part(void *state, size_t part) {
    struct received_pack *received = state;
    received->states[part] = PART_SKIPPED;
    received->waiting--;
}

/* ---- Offering ---- */

/* A reader that resumes after a part must get the rest of its pack, so only the last part has the
 * pack's own offset. Takes `part`. */
static warren_message *with_offset(warren_message *part, const struct received_pack *received,
                                   size_t index) {
    warren_message *marked = message_clone(part);
    warren_message_set_header_integer(marked, HEADER_STREAM_OFFSET,
                                      received->whole.offset - (index + 1 < received->count));
    message_seal(marked);
    warren_message_release(part);
    return marked;
}

/* Takes `message`. */
static void offer(struct consumer *consumer, struct received_pack *received, size_t index,
                  warren_message *message) {
    struct unpacker *unpacker = &consumer->unpacker;
    struct arrival arrival = received->arrival;
    arrival.redelivered |= received->states[index] == PART_RETURNED;
    arrival.message = consumer_reads_stream(consumer) && received->whole.is_packed
                          ? with_offset(message, received, index)
                          : message;
    received->states[index] = PART_HELD;
    received->refusals = 0;
    received->waiting--;
    received->held++;
    unpacker->waiting--;
    unpacker->offered = received;
    unpacker->offered_part = (uint16_t)index;
    consumer->events->arrived(consumer, &arrival);
    unpacker->offered = NULL;
    warren_message_release(arrival.message);
}

static size_t room_of(const struct consumer *consumer) {
    if (!consumer->channel.is_open || consumer->want != WANT_CONSUMING ||
        consumer->must_hand_back || consumer->wait_limit.is_draining)
        return 0;
    if (!consumer->prefetch)
        return SIZE_MAX;
    return consumer->held_count < consumer->prefetch ? consumer->prefetch - consumer->held_count
                                                     : 0;
}

/* The next run of waiting parts, up to `most`. Settling the last of them may free the received
 * pack. */
static void offer_run(struct consumer *consumer, struct received_pack *received, size_t most) {
    while (!is_waiting(received, received->next))
        received->next++;
    const size_t first = received->next;
    size_t count = 1;
    while (count < most && count < READ_AT_ONCE && first + count < received->count &&
           is_waiting(received, first + count))
        count++;
    warren_message *parts[READ_AT_ONCE];
    if (!received->whole.is_packed) {
        offer(consumer, received, first, warren_message_ref(received->arrival.message));
    } else if (pack_read(received->arrival.message, received->offsets[first], count, parts)) {
        for (size_t i = 0; i < count; i++)
            offer(consumer, received, first + i, parts[i]);
    } else {
        consumer_restart(consumer);
    }
}

static void feed(struct consumer *consumer) {
    for (size_t room = 0; consumer->unpacker.waiting && (room = room_of(consumer));) {
        struct received_pack *received = TAILQ_FIRST(&consumer->unpacker.packs);
        while (!received->waiting)
            received = TAILQ_NEXT(received, link);
        offer_run(consumer, received, room);
    }
}

void unpacker_hold(struct unpacker *unpacker, struct receipt *receipt) {
    receipt->received = unpacker->offered;
    receipt->part = unpacker->offered_part;
    receipt->is_packed = unpacker->offered->whole.is_packed;
    receipt->may_follow_crash = unpacker->offered->whole.may_follow_crash;
    receipt->arrived_at = unpacker->offered->whole.arrived_at;
    receipt->offset = unpacker->offered->whole.offset;
}

/* ---- Giving back ---- */

/* The parts that nobody handled go to the end of the queue, so that the others do not come again.
 */
static bool send_rest(struct consumer *consumer, struct received_pack *received) {
    warren_message *rest = pack_select(received->arrival.message, received->offsets,
                                       received->count, is_waiting, received);
    origin_write(rest, received->arrival.route);
    if (received->arrival.redelivered || memchr(received->states, PART_RETURNED, received->count))
        warren_message_set_header_integer(rest, HEADER_REDELIVERED, 1);
    if (!publish_then_ack_copy(consumer, &received->whole, rest, NULL))
        return false;
    consumer->unpacker.waiting -= received->waiting;
    received->waiting = 0;
    return true;
}

static bool send_copy(struct consumer *consumer, struct received_pack *received) {
    struct arrival arrival = received->arrival;
    arrival.redelivered |=
        is_begun(received) || memchr(received->states, PART_RETURNED, received->count);
    if (!delivery_limit_send_copy(consumer, &received->whole, &arrival, received->refusals))
        return false;
    remember_progress(consumer, received, PART_DONE);
    consumer->unpacker.waiting -= received->waiting;
    consumer->unpacker.copying++;
    received->set_aside = received->waiting;
    received->waiting = 0;
    return true;
}

/* Its owner holds no part. If no copy can be sent, the delivery stays for as long as it can. */
static void return_whole(struct consumer *consumer, struct received_pack *received,
                         enum settlement settlement) {
    const bool needs_copy = delivery_limit_needs_copy(consumer, &received->arrival);
    if (needs_copy && send_copy(consumer, received)) {
        if (settlement == SETTLE_REQUEUE)
            byte_limit_note_requeued(consumer, received->arrival.tag);
    } else if (!needs_copy || consumer->want > WANT_PAUSED) {
        remember_progress(consumer, received, PART_DONE);
        finish(consumer, received, settlement);
    }
}

void unpacker_note_refusal(struct consumer *consumer, struct receipt *whole,
                           const warren_error *error) {
    struct received_pack *received = whole->received;
    delivery_limit_note_refusal(consumer, error);
    pack_progress_take(&consumer->unpacker.progress, received->arrival.message, NULL, NULL);
    consumer->unpacker.waiting += received->set_aside;
    consumer->unpacker.copying--;
    received->waiting = received->set_aside;
    received->set_aside = 0;
    received->refusals++;
    if (!send_copy(consumer, received) && consumer->want > WANT_PAUSED)
        finish(consumer, received, SETTLE_HAND_BACK);
    loop_defer(consumer->channel.connection->loop, &consumer->unpacker.feed);
}

/* Unless the consumer has stopped or the pack has waited too long, a pack that was begun stays: its
 * rest is next in line. One that is sure to come back here goes whole, which keeps its place. */
static void give_back(struct consumer *consumer, struct received_pack *received) {
    const bool is_staying = consumer->want <= WANT_PAUSED;
    if (received->held || received->whole.pending ||
        (is_begun(received) && is_staying && !consumer->wait_limit.is_returning))
        return;
    const bool may_split = consumer->splits_packs && consumer_redelivers(consumer) &&
                           (!is_staying || consumer->wait_limit.has_rivals);
    if (!is_begun(received) || !may_split || !send_rest(consumer, received))
        return_whole(consumer, received, SETTLE_HAND_BACK);
}

void unpacker_give_back(struct consumer *consumer) {
    for (struct received_pack *received = TAILQ_FIRST(&consumer->unpacker.packs), *next = NULL;
         received; received = next) {
        next = TAILQ_NEXT(received, link);
        give_back(consumer, received);
    }
}

void unpacker_review(struct consumer *consumer) {
    feed(consumer);
    if (consumer->want != WANT_CONSUMING && !consumer->is_consuming)
        unpacker_give_back(consumer);
}

static void on_end_of_turn(struct deferred_call *deferred) {
    struct consumer *consumer = CONTAINER_OF(deferred, struct consumer, unpacker.feed);
    unpacker_review(consumer);
    if (consumer->want == WANT_CLOSED)
        consumer_advance(consumer);
}

/* Where the order matters, a requeued message would only come straight back. */
static void return_plain(struct consumer *consumer, struct received_pack *received,
                         enum settlement settlement) {
    if (!consumer->unpacker.is_collecting &&
        !(settlement == SETTLE_REQUEUE && consumer->delivery_limit.keeps_order))
        return_whole(consumer, received, settlement);
}

void unpacker_settle(struct consumer *consumer, struct receipt *receipt,
                     enum settlement settlement) {
    struct received_pack *received = receipt->received;
    const bool is_plain = !received->whole.is_packed;
    if (receipt->part == WHOLE ||
        (is_plain && !(settlement_returns(settlement) && consumer->delivery_limit.applies))) {
        if (settlement_returns(settlement))
            remember_progress(consumer, received, PART_DONE);
        if (received->set_aside)
            loop_defer(consumer->channel.connection->loop, &consumer->unpacker.feed);
        finish(consumer, received, settlement);
        return;
    }
    const bool returns = !consumer_reads_stream(consumer) && settlement_returns(settlement);
    received->states[receipt->part] = returns ? PART_RETURNED : PART_DONE;
    received->held--;
    received->done_at = consumer->wait_limit.now;
    received->waiting += returns;
    consumer->unpacker.waiting += returns;
    if (returns && receipt->part < received->next)
        received->next = receipt->part;
    if (is_plain)
        return_plain(consumer, received, settlement);
    else if (!received->held && !received->waiting)
        finish(consumer, received, SETTLE_ACK);
}

/* ---- Taking in ---- */

/* New: what a handler's checks will refuse, with the reason. */
static warren_message *unreadable(warren_message *pack, const char *fault) {
    warren_message *copy = message_clone(pack);
    message_set_fault(copy, WARREN_INVALID, fault);
    message_seal(copy);
    return copy;
}

static struct received_pack *received_pack_new(const struct arrival *arrival) {
    const char *fault = NULL;
    const size_t parts = is_pack(arrival->message) ? pack_count(arrival->message, &fault) : 0;
    const size_t count = parts ? parts : 1;
    const size_t exchange_size = strlen(arrival->route.exchange) + 1;
    const size_t key_size = strlen(arrival->route.key) + 1;
    struct received_pack *received =
        calloc(1, sizeof *received + (count + 1) * sizeof *received->offsets + count +
                      exchange_size + key_size);
    if (!received)
        return NULL;
    received->whole = (struct receipt){
        .is_held = true, .is_packed = parts > 0, .part = WHOLE, .received = received};
    received->count = received->waiting = count;
    received->states = (uint8_t *)(received->offsets + count + 1);
    char *names = (char *)received->states + count;
    received->arrival = *arrival;
    received->arrival.route.exchange = memcpy(names, arrival->route.exchange, exchange_size);
    received->arrival.route.key = memcpy(names + exchange_size, arrival->route.key, key_size);
    received->arrival.message = fault && !parts ? unreadable(arrival->message, fault)
                                                : warren_message_ref(arrival->message);
    if (parts) {
        pack_index(arrival->message, received->offsets);
        received->arrival.redelivered |=
            field_find(arrival->message->headers, HEADER_REDELIVERED) != NULL;
    }
    return received;
}

/* A reader of a stream that was cut off in the middle of this pack goes on from there. */
static void find_place(struct consumer *consumer, struct received_pack *received) {
    const int64_t expected = consumer->start.value;
    const size_t taken = consumer->start_part;
    consumer_note_offset(consumer, &received->whole, received->arrival.message);
    if (received->whole.offset == expected && taken < received->count) {
        memset(received->states, PART_DONE, taken);
        received->waiting -= taken;
    }
}

static struct received_pack *add(struct consumer *consumer, const struct arrival *arrival) {
    struct received_pack *received = received_pack_new(arrival);
    if (!received) {
        consumer_restart(consumer);
        return NULL;
    }
    received->whole.size = (uint32_t)arrival->message->size;
    received->whole.may_follow_crash =
        redeliveries_is_unexplained(&consumer->redeliveries, arrival);
    received->whole.arrived_at = consumer->wait_limit.now;
    if (arrival->redelivered && received->whole.is_packed)
        pack_progress_take(&consumer->unpacker.progress, arrival->message, skip_part, received);
    find_place(consumer, received);
    TAILQ_INSERT_TAIL(&consumer->unpacker.packs, received, link);
    consumer->unpacker.waiting += received->waiting;
    return received;
}

void unpacker_add(struct consumer *consumer, const struct arrival *arrival) {
    if (add(consumer, arrival))
        feed(consumer);
}

void unpacker_replace(struct consumer *consumer, const struct arrival *arrival) {
    struct received_pack *received = add(consumer, arrival);
    if (received && !send_copy(consumer, received))
        feed(consumer);
}

static void insert_by_tag(struct unpacker *unpacker, struct received_pack *received) {
    struct received_pack *before = TAILQ_LAST(&unpacker->packs, received_pack_list);
    while (before && before->arrival.tag > received->arrival.tag)
        before = TAILQ_PREV(before, received_pack_list, link);
    if (before)
        TAILQ_INSERT_AFTER(&unpacker->packs, before, received, link);
    else
        TAILQ_INSERT_HEAD(&unpacker->packs, received, link);
}

bool unpacker_take_back(struct consumer *consumer, struct receipt *receipt,
                        enum settlement settlement) {
    if (!settlement_returns(settlement) || !consumer->delivery_limit.applies)
        return false;
    const struct arrival arrival = consumer->events->arrival_of(receipt);
    struct received_pack *received = received_pack_new(&arrival);
    if (!received)
        return false;
    received->states[0] = PART_RETURNED;
    received->whole.may_follow_crash = receipt->may_follow_crash;
    received->whole.arrived_at = receipt->arrived_at;
    received->whole.size = receipt->size;
    receipt->size = 0;
    insert_by_tag(&consumer->unpacker, received);
    consumer->unpacker.waiting++;
    return_plain(consumer, received, settlement);
    return true;
}

void unpacker_init(struct unpacker *unpacker) {
    *unpacker = (struct unpacker){.feed.run = on_end_of_turn};
    TAILQ_INIT(&unpacker->packs);
}

bool unpacker_holds(const struct unpacker *unpacker, uint64_t tag) {
    const struct received_pack *received = TAILQ_FIRST(&unpacker->packs);
    while (received && received->arrival.tag < tag)
        received = TAILQ_NEXT(received, link);
    return received && received->arrival.tag == tag;
}

bool unpacker_precedes(const struct unpacker *unpacker, uint64_t tag) {
    return !TAILQ_EMPTY(&unpacker->packs) && TAILQ_FIRST(&unpacker->packs)->arrival.tag < tag;
}

bool unpacker_has_waiting(const struct unpacker *unpacker, uint64_t tag) {
    const struct received_pack *received = TAILQ_FIRST(&unpacker->packs);
    while (received && !received->waiting)
        received = TAILQ_NEXT(received, link);
    return received && received->arrival.tag <= tag;
}

bool unpacker_has_unbegun(const struct unpacker *unpacker, uint64_t tag) {
    const struct received_pack *received = TAILQ_FIRST(&unpacker->packs);
    while (received && is_begun(received))
        received = TAILQ_NEXT(received, link);
    return received && received->arrival.tag <= tag;
}

instant unpacker_oldest(const struct unpacker *unpacker, enum pack_filter filter) {
    const struct received_pack *received = NULL;
    TAILQ_FOREACH(received, &unpacker->packs, link) {
        const bool has_waiting = received->waiting && !received->whole.pending;
        const bool matches[] = {
            [PACKS_ALL] = true,
            [PACKS_BEGUN] = has_waiting && is_begun(received),
            [PACKS_RUNNING] = has_waiting && received->held,
            [PACKS_RESTING] = has_waiting && !received->held,
        };
        if (matches[filter])
            return received->whole.arrived_at;
    }
    return NEVER;
}

void unpacker_clear(struct consumer *consumer) {
    deferred_cancel(&consumer->unpacker.feed);
    for (struct received_pack *received = TAILQ_FIRST(&consumer->unpacker.packs), *next = NULL;
         received; received = next) {
        next = TAILQ_NEXT(received, link);
        if (consumer->timeout.cause)
            remember_lost_progress(consumer, received);
        if (received->waiting)
            consumer_rewind(consumer, received->whole.offset, received->count - received->waiting);
        drop(consumer, received);
    }
}
