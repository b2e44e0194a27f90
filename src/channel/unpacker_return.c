/* Gives what the unpacker holds back to its queue: whole, as the rest of a pack, or as a copy that
 * the delivery limit needs. The I/O thread owns it. */
#include "channel/consumer.h"
#include "channel/origin.h"
#include "channel/received_pack.h"
#include "core/headers.h"

/* The parts that nobody handled go to the end of the queue, so that the others do not come again.
 */
static bool send_rest(struct consumer *consumer, struct received_pack *received) {
    warren_message *rest = pack_select(received->arrival.message, received->offsets,
                                       received->count, received_pack_is_waiting, received);
    origin_write(rest, received->arrival.route);
    if (received->arrival.redelivered || consumer->marks_all_copies ||
        memchr(received->states, PART_RETURNED, received->count))
        warren_message_set_header_integer(rest, HEADER_REDELIVERED, 1);
    if (!publish_then_ack_copy(consumer, &received->whole, rest, NULL))
        return false;
    consumer->unpacker.waiting -= received->waiting;
    received->waiting = 0;
    return true;
}

static void set_aside(struct consumer *consumer, struct received_pack *received) {
    consumer->unpacker.waiting -= received->waiting;
    consumer->unpacker.copying++;
    received->set_aside = received->waiting;
    received->waiting = 0;
}

static bool send_copy(struct consumer *consumer, struct received_pack *received) {
    struct arrival arrival = received->arrival;
    arrival.redelivered |= received_pack_is_begun(received) ||
                           memchr(received->states, PART_RETURNED, received->count);
    if (!delivery_limit_send_copy(consumer, &received->whole, &arrival, received->target))
        return false;
    received_pack_remember_progress(consumer, received, PART_DONE);
    set_aside(consumer, received);
    return true;
}

static void return_in_place(struct consumer *consumer, struct received_pack *received,
                            enum settlement settlement) {
    received_pack_remember_progress(consumer, received, PART_DONE);
    if (consumer->return_check.step != CHECK_COLLECTING || received->is_returned) {
        received_pack_finish(consumer, received, settlement);
        return;
    }
    publish_then_ack_flush(consumer);
    consumer_settle_tag(consumer, received->arrival.tag, settlement, false);
    consumer->return_check.returned++;
    received->is_returned = true;
    set_aside(consumer, received);
}

/* Its owner holds no part. If no copy can be sent, the delivery stays for as long as it can. */
static void return_whole(struct consumer *consumer, struct received_pack *received,
                         enum settlement settlement) {
    const bool needs_copy = received->is_returned ||
                            delivery_limit_needs_copy(consumer, &received->arrival, settlement);
    if (needs_copy && send_copy(consumer, received)) {
        if (settlement == SETTLE_REQUEUE)
            byte_limit_note_requeued(consumer, received->arrival.tag);
    } else if (!needs_copy || consumer->want > WANT_PAUSED) {
        return_in_place(consumer, received, settlement);
    }
}

/* For one that is set aside. */
static void send_copy_again(struct consumer *consumer, struct received_pack *received) {
    pack_progress_take(&consumer->unpacker.progress, &received->arrival, NULL, NULL);
    consumer->unpacker.waiting += received->set_aside;
    consumer->unpacker.copying--;
    received->waiting = received->set_aside;
    received->set_aside = 0;
    if (!send_copy(consumer, received) && consumer->want > WANT_PAUSED)
        received_pack_finish(consumer, received, SETTLE_HAND_BACK);
    loop_defer(consumer->channel.connection->loop, &consumer->unpacker.feed);
}

void unpacker_note_refusal(struct consumer *consumer, struct receipt *whole,
                           const warren_error *error) {
    whole->received->target = delivery_limit_note_failure(consumer, error);
    send_copy_again(consumer, whole->received);
}

static bool is_being_checked(const struct received_pack *received) {
    return received->is_returned && received->set_aside && !received->whole.pending;
}

/* If the queue dropped fewer than went back, it was those that it had had back the most. */
void unpacker_finish_check(struct consumer *consumer, size_t missing) {
    const bool is_all = missing >= consumer->return_check.returned;
    uint64_t most = 0;
    struct received_pack *received = NULL;
    TAILQ_FOREACH(received, &consumer->unpacker.packs, link) {
        if (is_being_checked(received) && delivery_limit_returns(&received->arrival) > most)
            most = delivery_limit_returns(&received->arrival);
    }
    struct received_pack *next = NULL;
    for (received = TAILQ_FIRST(&consumer->unpacker.packs); received; received = next) {
        next = TAILQ_NEXT(received, link);
        if (!is_being_checked(received))
            continue;
        if (missing && (is_all || delivery_limit_returns(&received->arrival) == most))
            send_copy_again(consumer, received);
        else
            received_pack_finish(consumer, received, SETTLE_HAND_BACK);
    }
}

/* Unless the consumer has stopped or the pack has waited too long, a pack that was begun stays: its
 * rest is next in line. One that is sure to come back here goes whole, which keeps its place. */
static void give_back(struct consumer *consumer, struct received_pack *received) {
    const bool is_staying = consumer->want <= WANT_PAUSED;
    if (received->held || received->whole.pending || received->set_aside ||
        (received_pack_is_begun(received) && is_staying && !consumer->wait_limit.is_returning))
        return;
    const bool may_split = consumer->splits_packs && consumer_redelivers(consumer) &&
                           received->ending == SETTLE_ACK &&
                           (!is_staying || consumer->wait_limit.has_other_consumers);
    if (!received_pack_is_begun(received) || !may_split || !send_rest(consumer, received))
        return_whole(consumer, received, SETTLE_HAND_BACK);
}

void unpacker_give_back(struct consumer *consumer) {
    for (struct received_pack *received = TAILQ_FIRST(&consumer->unpacker.packs), *next = NULL;
         received; received = next) {
        next = TAILQ_NEXT(received, link);
        give_back(consumer, received);
    }
}

/* Where the order matters, a requeued message would only come straight back. */
void received_pack_return_plain(struct consumer *consumer, struct received_pack *received,
                                enum settlement settlement) {
    if (!consumer->unpacker.is_collecting &&
        !(settlement == SETTLE_REQUEUE && consumer->delivery_limit.keeps_order))
        return_whole(consumer, received, settlement);
}

void unpacker_replace(struct consumer *consumer, const struct arrival *arrival) {
    struct received_pack *received = received_pack_add(consumer, arrival);
    if (received && !send_copy(consumer, received))
        loop_defer(consumer->channel.connection->loop, &consumer->unpacker.feed);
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
    received_pack_return_plain(consumer, received, settlement);
    return true;
}
