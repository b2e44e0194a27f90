/* The deliveries that a consumer holds: settling them and recalling them. The I/O thread owns
 * them. */
#include "channel/consumer.h"
#include "core/headers.h"

void consumer_note_offset(struct consumer *consumer, struct receipt *receipt,
                          const warren_message *message) {
    if (consumer_reads_stream(consumer) &&
        warren_message_header_integer(message, HEADER_STREAM_OFFSET, &receipt->offset)) {
        consumer->start = (struct stream_start){START_OFFSET, receipt->offset + 1};
        consumer->start_part = 0;
    }
}

void consumer_rewind(struct consumer *consumer, int64_t offset, size_t part) {
    if (consumer->start.kind != START_OFFSET || offset > consumer->start.value)
        return;
    if (offset < consumer->start.value || part < consumer->start_part)
        consumer->start_part = part;
    consumer->start.value = offset;
}

void consumer_hold(struct consumer *consumer, struct receipt *receipt,
                   const struct arrival *arrival) {
    receipt->tag = arrival->tag;
    receipt->is_held = true;
    receipt->lowered_prefetch = consumer->byte_limit.prefetch;
    TAILQ_INSERT_TAIL(&consumer->held, receipt, link);
    consumer->held_count++;
    consumer->was_saturated |= consumer_is_saturated(consumer);
    if (consumer->unpacker.offered) {
        unpacker_hold(&consumer->unpacker, receipt);
        return;
    }
    receipt->arrived_at = consumer->wait_limit.now;
    receipt->size = (uint32_t)arrival->message->size;
    receipt->may_follow_crash = redeliveries_is_unexplained(&consumer->redeliveries, arrival);
    consumer_note_offset(consumer, receipt, arrival->message);
}

bool consumer_is_saturated(const struct consumer *consumer) {
    return consumer_is_full(consumer) || byte_limit_is_reached(consumer);
}

bool consumer_was_saturated(struct consumer *consumer) {
    const bool was_saturated = consumer->was_saturated;
    consumer->was_saturated = consumer_is_saturated(consumer);
    return was_saturated;
}

bool consumer_has_claimed(const struct consumer *consumer) {
    const struct receipt *receipt = NULL;
    TAILQ_FOREACH(receipt, &consumer->held, link) {
        if (receipt->claim == CLAIM_TAKEN && !receipt->pending)
            return true;
    }
    return false;
}

bool consumer_holds_untaken(const struct consumer *consumer, uint64_t tag) {
    const struct receipt *receipt = NULL;
    TAILQ_FOREACH(receipt, &consumer->held, link) {
        if (receipt->claim != CLAIM_TAKEN && receipt->tag <= tag)
            return true;
    }
    return unpacker_has_waiting(&consumer->unpacker, tag);
}

void consumer_settle_tag(struct consumer *consumer, uint64_t tag, enum settlement settlement,
                         bool is_first) {
    if (settlement == SETTLE_LEAVE && !unacked_add(consumer, tag))
        settlement = SETTLE_HAND_BACK;
    /* A stream keeps its messages whatever we say, and anything but an ack is a connection error.
     */
    channel_settle(
        &consumer->channel, tag, consumer_reads_stream(consumer) ? SETTLE_ACK : settlement,
        is_first && !consumer->unacked.count && !unpacker_precedes(&consumer->unpacker, tag), NULL);
    byte_limit_note_settled(consumer, tag, settlement);
    if (settlement_returns(settlement))
        redeliveries_note_return(&consumer->redeliveries, tag);
}

void consumer_pass(struct consumer *consumer, const struct arrival *arrival) {
    if (!consumer->unpacker.offered) {
        consumer_settle_tag(consumer, arrival->tag, SETTLE_ACK, TAILQ_EMPTY(&consumer->held));
        byte_limit_release(consumer, arrival->message->size);
        return;
    }
    struct receipt part = {0};
    unpacker_hold(&consumer->unpacker, &part);
    unpacker_settle(consumer, &part, SETTLE_ACK);
}

static void release(struct consumer *consumer, struct receipt *receipt, bool comes_again) {
    TAILQ_REMOVE(&consumer->held, receipt, link);
    consumer->held_count--;
    consumer->settled_count += !comes_again;
    receipt->is_held = false;
    if (receipt->pending)
        confirmed_publish_forget(receipt);
    byte_limit_release(consumer, receipt->size);
    if (consumer->unacked.left_in_prefetch || consumer->unacked.waits_in_prefetch)
        unacked_review_soon(consumer);
    consumer->events->released(receipt, comes_again);
}

void consumer_replace_receipt(struct consumer *consumer, struct receipt *receipt,
                              struct receipt *next) {
    *next = (struct receipt){
        .is_held = true,
        .is_packed = receipt->is_packed,
        .part = receipt->part,
        .size = receipt->size,
        .tag = receipt->tag,
        .arrived_at = clock_now(),
        .received = receipt->received,
    };
    TAILQ_INSERT_AFTER(&consumer->held, receipt, next, link);
    consumer->held_count++;
    receipt->size = 0;
    release(consumer, receipt, false);
}

void consumer_settle(struct consumer *consumer, struct receipt *receipt,
                     enum settlement settlement) {
    if (!receipt->is_held)
        return;
    const bool is_owners = receipt->tag != 0; /* Else it is the unpacker's, for a whole pack. */
    if (receipt->received)
        unpacker_settle(consumer, receipt, settlement);
    else if (!unpacker_take_back(consumer, receipt, settlement))
        consumer_settle_tag(consumer, receipt->tag, settlement,
                            receipt == TAILQ_FIRST(&consumer->held));
    if (is_owners)
        release(consumer, receipt,
                settlement_returns(settlement) && !consumer_reads_stream(consumer));
    if (consumer->unpacker.waiting)
        loop_defer(consumer->channel.connection->loop, &consumer->unpacker.feed);
}

/* Newest first, while handlers take the oldest first: what they get is an unbroken run. */
static void recall_untaken(struct consumer *consumer) {
    struct receipt *receipt = NULL;
    consumer->recalls++;
    TAILQ_FOREACH_REVERSE(receipt, &consumer->held, receipt_list, link) {
        enum claim open = CLAIM_OPEN;
        if (atomic_compare_exchange_strong(&receipt->claim, &open, CLAIM_RECALLED))
            consumer_rewind(consumer, receipt->offset, receipt->part);
    }
}

static void note_recalled(struct consumer *consumer) {
    if (consumer->events->recalled)
        consumer->events->recalled(consumer);
}

void consumer_hand_back(struct consumer *consumer, bool even_taken) {
    if (consumer->want <= WANT_PAUSED && consumer->keeps_all_with_packs &&
        !consumer->wait_limit.is_returning && !TAILQ_EMPTY(&consumer->unpacker.packs)) {
        unpacker_review(consumer);
        return;
    }
    delivery_limit_begin_hand_back(consumer);
    recall_untaken(consumer);
    consumer->unpacker.is_collecting = true;
    for (struct receipt *receipt = TAILQ_FIRST(&consumer->held), *next = NULL; receipt;
         receipt = next) {
        next = TAILQ_NEXT(receipt, link);
        if (atomic_load(&receipt->claim) == CLAIM_RECALLED ||
            atomic_exchange(&receipt->is_between_tries, false))
            consumer_settle(consumer, receipt, SETTLE_HAND_BACK);
        else if (even_taken && !receipt->pending)
            consumer_settle(consumer, receipt, SETTLE_REQUEUE);
    }
    consumer->unpacker.is_collecting = false;
    note_recalled(consumer);
    /* Even if the pause is over: a pack that stayed would overtake what has just gone back. */
    unpacker_give_back(consumer);
    delivery_limit_end_hand_back(&consumer->delivery_limit);
    unpacker_review(consumer);
}

void consumer_lose_receipts(struct consumer *consumer) {
    recall_untaken(consumer);
    while (!TAILQ_EMPTY(&consumer->held))
        release(consumer, TAILQ_FIRST(&consumer->held), consumer_redelivers(consumer));
    note_recalled(consumer);
    unpacker_clear(consumer);
}
