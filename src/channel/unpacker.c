/* The packs that a consumer holds. The I/O thread owns it. */
#include "channel/unpacker.h"

#include "channel/consumer.h"
#include "channel/received_pack.h"
#include "core/container.h"
#include "core/headers.h"

#include <stdlib.h>

enum { READ_AT_ONCE = 64, WHOLE = UINT16_MAX, REPLY_ON_ITS_WAY_MS = 500 };

static void drop(struct consumer *consumer, struct received_pack *received) {
    consumer->unpacker.waiting -= received->waiting;
    consumer->unpacker.copying -= received->set_aside || received->is_splitting;
    TAILQ_REMOVE(&consumer->unpacker.packs, received, link);
    confirmed_publish_forget(&received->whole);
    byte_limit_release(consumer, received->whole.size);
    warren_message_release(received->arrival.message);
    free(received);
}

void received_pack_finish(struct consumer *consumer, struct received_pack *received,
                          enum settlement settlement) {
    const uint64_t tag = received->arrival.tag;
    const struct receipt *first = TAILQ_FIRST(&consumer->held);
    /* A quorum queue holds back a burst of single acknowledgements. */
    const bool is_first = received->set_aside && (!first || first->tag > tag);
    const bool is_unsettled = !received->is_returned;
    if (settlement == SETTLE_LEAVE)
        received_pack_remember_progress(consumer, received, PART_DONE);
    drop(consumer, received);
    publish_then_ack_flush(consumer);
    if (is_unsettled)
        consumer_settle_tag(consumer, tag, settlement, is_first);
}

/* ---- Parts that were done before the pack came again ---- */

void received_pack_remember_progress(struct consumer *consumer,
                                     const struct received_pack *received, enum part_state least) {
    if (consumer_reads_stream(consumer) ||
        (!memchr(received->states, PART_SKIPPED, received->count) &&
         !memchr(received->states, (int)least, received->count)))
        return;
    bool *is_done =
        pack_progress_add(&consumer->unpacker.progress, &received->arrival, received->count);
    for (size_t part = 0; is_done && part < received->count; part++)
        is_done[part] = received->states[part] >= least;
}

/* Replies that were on their way when the broker closed the channel are lost, and so are those that
 * waited to be packed. */
static void remember_lost_progress(struct consumer *consumer,
                                   const struct received_pack *received) {
    const bool may_lack_reply =
        (consumer->channel.published || consumer->outgoing.reply_pack) &&
        (!consumer->timeout.has_struck ||
         clock_now() < clock_add_ms(received->done_at, REPLY_ON_ITS_WAY_MS));
    received_pack_remember_progress(consumer, received, may_lack_reply ? PART_SKIPPED : PART_DONE);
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
    received->target = COPY_TO_QUEUE;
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
        consumer->must_hand_back || consumer->wait_limit.is_draining ||
        consumer->pack_share.is_filling)
        return 0;
    if (!consumer->prefetch)
        return SIZE_MAX;
    return consumer_is_full(consumer) ? 0 : consumer->prefetch - consumer_active_count(consumer);
}

/* The next run of waiting parts, up to `most`. Settling the last of them may free the received
 * pack. */
static void offer_run(struct consumer *consumer, struct received_pack *received, size_t most) {
    while (!received_pack_is_waiting(received, received->next))
        received->next++;
    const size_t first = received->next;
    size_t count = 1;
    while (count < most && count < READ_AT_ONCE && first + count < received->count &&
           received_pack_is_waiting(received, first + count))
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

const warren_message *unpacker_whole_message(const struct unpacker *unpacker,
                                             const struct arrival *arrival) {
    return unpacker->offered ? unpacker->offered->arrival.message : arrival->message;
}

void unpacker_hold(struct unpacker *unpacker, struct receipt *receipt) {
    receipt->received = unpacker->offered;
    receipt->part = unpacker->offered_part;
    receipt->is_packed = unpacker->offered->whole.is_packed;
    receipt->may_follow_crash = unpacker->offered->whole.may_follow_crash;
    receipt->arrived_at = unpacker->offered->whole.arrived_at;
    receipt->offset = unpacker->offered->whole.offset;
}

/* ---- Settling ---- */

void unpacker_review(struct consumer *consumer) {
    feed(consumer);
    /* The broker may have answered a consume with later messages, which would then come first. */
    if (consumer->want != WANT_CONSUMING && !consumer_may_get_more(consumer))
        unpacker_give_back(consumer);
}

static void on_end_of_turn(struct deferred_call *deferred) {
    struct consumer *consumer = CONTAINER_OF(deferred, struct consumer, unpacker.feed);
    unpacker_review(consumer);
    if (consumer->want == WANT_CLOSED)
        consumer_advance(consumer);
}

void unpacker_settle(struct consumer *consumer, struct receipt *receipt,
                     enum settlement settlement) {
    struct received_pack *received = receipt->received;
    const bool is_plain = !received->whole.is_packed;
    if (receipt->part == WHOLE ||
        (is_plain && !(settlement_returns(settlement) && consumer->delivery_limit.applies))) {
        if (received->is_splitting) {
            received_pack_end_split(consumer, received, PART_SKIPPED);
            return;
        }
        if (settlement_returns(settlement))
            received_pack_remember_progress(consumer, received, PART_DONE);
        if (received->set_aside)
            loop_defer(consumer->channel.connection->loop, &consumer->unpacker.feed);
        received_pack_finish(consumer, received, settlement);
        return;
    }
    const bool returns = !consumer_reads_stream(consumer) && settlement_returns(settlement);
    received->states[receipt->part] = returns ? PART_RETURNED : PART_DONE;
    if (settlement != SETTLE_ACK && !settlement_returns(settlement)) {
        received->states[receipt->part] = PART_REJECTED;
        received->ending = settlement;
    }
    received->held--;
    received->done_at = consumer->wait_limit.now;
    received->waiting += returns;
    consumer->unpacker.waiting += returns;
    if (returns && receipt->part < received->next)
        received->next = receipt->part;
    if (is_plain)
        received_pack_return_plain(consumer, received, settlement);
    else if (!received->held && !received->waiting)
        received_pack_finish(consumer, received, received->ending);
}

/* ---- Taking in ---- */

/* New: what a handler's checks will refuse, with the reason. */
static warren_message *unreadable(warren_message *pack, const char *fault) {
    warren_message *copy = message_clone(pack);
    message_set_fault(copy, WARREN_INVALID, fault);
    message_seal(copy);
    return copy;
}

struct received_pack *received_pack_new(const struct arrival *arrival) {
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

struct received_pack *received_pack_add(struct consumer *consumer, const struct arrival *arrival) {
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
        pack_progress_take(&consumer->unpacker.progress, arrival, skip_part, received);
    find_place(consumer, received);
    pack_demand_note_parts(&consumer->pack_share.demand, received->count);
    TAILQ_INSERT_TAIL(&consumer->unpacker.packs, received, link);
    consumer->unpacker.waiting += received->waiting;
    return received;
}

void unpacker_add(struct consumer *consumer, const struct arrival *arrival) {
    if (received_pack_add(consumer, arrival))
        feed(consumer);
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

instant unpacker_oldest(const struct unpacker *unpacker, enum pack_filter filter) {
    const struct received_pack *received = NULL;
    TAILQ_FOREACH(received, &unpacker->packs, link) {
        const bool has_waiting = received->waiting && !received->whole.pending;
        const bool matches[] = {
            [PACKS_ALL] = true,
            [PACKS_BEGUN] = has_waiting && received_pack_is_begun(received),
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
