/* Gives what the unpacker holds back to its queue: whole, as the rest of a pack, or as a copy that
 * the delivery limit needs. The I/O thread owns it. */
#include "channel/consumer.h"
#include "channel/origin.h"
#include "channel/received_pack.h"
#include "core/headers.h"

/* New and unsealed: a pack of the parts that wait. */
static warren_message *rest_of(const struct consumer *consumer,
                               const struct received_pack *received) {
    warren_message *rest = pack_select(received->arrival.message, received->offsets,
                                       received->count, received_pack_is_waiting, received);
    origin_write(rest, received->arrival.route);
    if (received->arrival.redelivered || consumer->marks_all_copies ||
        memchr(received->states, PART_RETURNED, received->count))
        warren_message_set_header_integer(rest, HEADER_REDELIVERED, 1);
    return rest;
}

/* The parts that nobody handled go to the end of the queue, so that the others do not come again.
 */
static bool send_rest(struct consumer *consumer, struct received_pack *received) {
    if (!publish_then_ack_copy(consumer, &received->whole, rest_of(consumer, received), NULL))
        return false;
    consumer->unpacker.waiting -= received->waiting;
    received->waiting = 0;
    return true;
}

/* Like send_rest, but other parts may be running, and the pack stays if the queue refuses. */
static void split(struct consumer *consumer, struct received_pack *received) {
    warren_message *rest = rest_of(consumer, received);
    message_seal(rest);
    const bool is_sent =
        message_is_sound(rest) && confirmed_publish_run(consumer, CONFIRMED_PUBLISH_RETURN, NULL,
                                                        &received->whole, consumer->queue, rest);
    warren_message_release(rest);
    if (!is_sent)
        return;
    for (size_t part = 0; part < received->count; part++) {
        if (received_pack_is_waiting(received, part))
            received->states[part] = PART_MOVING;
    }
    consumer->unpacker.waiting -= received->waiting;
    consumer->unpacker.copying++;
    received->waiting = 0;
    received->held++;
    received->is_splitting = true;
}

void received_pack_end_split(struct consumer *consumer, struct received_pack *received,
                             enum part_state state) {
    size_t returned = 0;
    for (size_t part = 0; part < received->count; part++) {
        if (received->states[part] != PART_MOVING)
            continue;
        received->states[part] = (uint8_t)state;
        returned += state == PART_RETURNED;
    }
    consumer->unpacker.waiting += returned;
    consumer->unpacker.copying--;
    received->waiting += returned;
    received->next = 0;
    received->held--;
    received->is_splitting = false;
    loop_defer(consumer->channel.connection->loop, &consumer->unpacker.feed);
    if (!received->held && !received->waiting)
        received_pack_finish(consumer, received, received->ending);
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
    if (whole->received->is_splitting) {
        consumer->pack_share.may_not_split |= error->kind == WARREN_DENIED;
        received_pack_end_split(consumer, whole->received, PART_RETURNED);
        return;
    }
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

static bool must_split(const struct consumer *consumer, const struct received_pack *received) {
    return consumer->pack_share.is_splitting && received->waiting &&
           received_pack_is_begun(received) && !received->whole.pending && !received->set_aside &&
           received->ending == SETTLE_ACK;
}

/* Unless the consumer has stopped or is behind, or the pack has waited too long, a pack that was
 * begun stays: its rest is next in line. One that is sure to come back here goes whole, which keeps
 * its place. */
static void give_back(struct consumer *consumer, struct received_pack *received) {
    const bool is_staying = consumer->want <= WANT_PAUSED;
    if (is_staying && must_split(consumer, received)) {
        split(consumer, received);
        return;
    }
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

size_t unpacker_count_unbegun(const struct unpacker *unpacker) {
    size_t count = 0;
    const struct received_pack *received = NULL;
    TAILQ_FOREACH(received, &unpacker->packs, link)
        count += !received_pack_is_begun(received);
    return count;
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
