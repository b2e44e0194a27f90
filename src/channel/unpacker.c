/* The packs that a consumer holds. The I/O thread owns it. */
#include "channel/unpacker.h"

#include "channel/consumer.h"
#include "channel/origin.h"
#include "core/container.h"
#include "core/headers.h"

#include <stdlib.h>

enum { READ_AT_ONCE = 64, WHOLE = UINT16_MAX };

enum part_state { PART_NEW, PART_RETURNED, PART_HELD, PART_DONE };

/* A pack, or a plain message that is its own one part. */
struct bundle {
    struct receipt whole;
    struct arrival arrival;
    size_t count;
    size_t next; /* No earlier part waits. */
    size_t waiting;
    size_t held;
    uint8_t *states;
    TAILQ_ENTRY(bundle) link;
    uint32_t offsets[];
};

static bool is_waiting(const void *bundle, size_t part) {
    return ((const struct bundle *)bundle)->states[part] < PART_HELD;
}

static bool is_begun(const struct bundle *bundle) {
    return bundle->waiting < bundle->count;
}

static void drop(struct consumer *consumer, struct bundle *bundle) {
    consumer->unpacker.waiting -= bundle->waiting;
    TAILQ_REMOVE(&consumer->unpacker.bundles, bundle, link);
    errand_forget(&bundle->whole);
    warren_message_release(bundle->arrival.message);
    free(bundle);
}

static void finish(struct consumer *consumer, struct bundle *bundle, enum settlement settlement) {
    const uint64_t tag = bundle->arrival.tag;
    drop(consumer, bundle);
    relay_flush(consumer);
    consumer_settle_tag(consumer, tag, settlement, false);
}

/* ---- Offering ---- */

/* A reader that resumes after a part must get the rest of its pack, so only the last part has the
 * pack's own offset. Takes `part`. */
static warren_message *with_offset(warren_message *part, const struct bundle *bundle,
                                   size_t index) {
    warren_message *marked = message_clone(part);
    warren_message_set_header_integer(marked, HEADER_STREAM_OFFSET,
                                      bundle->whole.offset - (index + 1 < bundle->count));
    message_seal(marked);
    warren_message_release(part);
    return marked;
}

/* Takes `message`. */
static void offer(struct consumer *consumer, struct bundle *bundle, size_t index,
                  warren_message *message) {
    struct unpacker *unpacker = &consumer->unpacker;
    struct arrival arrival = bundle->arrival;
    arrival.redelivered |= bundle->states[index] == PART_RETURNED;
    arrival.message = consumer_reads_stream(consumer) && bundle->whole.is_packed
                          ? with_offset(message, bundle, index)
                          : message;
    bundle->states[index] = PART_HELD;
    bundle->waiting--;
    bundle->held++;
    unpacker->waiting--;
    unpacker->offered = bundle;
    unpacker->offered_part = (uint16_t)index;
    consumer->events->arrived(consumer, &arrival);
    unpacker->offered = NULL;
    warren_message_release(arrival.message);
}

static size_t room_of(const struct consumer *consumer) {
    if (!consumer->channel.is_open || consumer->want != WANT_CONSUMING || consumer->must_hand_back)
        return 0;
    if (!consumer->prefetch)
        return SIZE_MAX;
    return consumer->held_count < consumer->prefetch ? consumer->prefetch - consumer->held_count
                                                     : 0;
}

/* The next run of waiting parts, up to `most`. Settling the last of them may free the bundle. */
static void offer_run(struct consumer *consumer, struct bundle *bundle, size_t most) {
    while (!is_waiting(bundle, bundle->next))
        bundle->next++;
    const size_t first = bundle->next;
    size_t count = 1;
    while (count < most && count < READ_AT_ONCE && first + count < bundle->count &&
           is_waiting(bundle, first + count))
        count++;
    warren_message *parts[READ_AT_ONCE];
    if (!bundle->whole.is_packed) {
        offer(consumer, bundle, first, warren_message_ref(bundle->arrival.message));
    } else if (pack_read(bundle->arrival.message, bundle->offsets[first], count, parts)) {
        for (size_t i = 0; i < count; i++)
            offer(consumer, bundle, first + i, parts[i]);
    } else {
        consumer_restart(consumer);
    }
}

static void feed(struct consumer *consumer) {
    for (size_t room = 0; consumer->unpacker.waiting && (room = room_of(consumer));) {
        struct bundle *bundle = TAILQ_FIRST(&consumer->unpacker.bundles);
        while (!bundle->waiting)
            bundle = TAILQ_NEXT(bundle, link);
        offer_run(consumer, bundle, room);
    }
}

void unpacker_hold(struct unpacker *unpacker, struct receipt *receipt) {
    receipt->bundle = unpacker->offered;
    receipt->part = unpacker->offered_part;
    receipt->is_packed = unpacker->offered->whole.is_packed;
    receipt->offset = unpacker->offered->whole.offset;
}

/* ---- Giving back ---- */

/* The parts that nobody handled go to the end of the queue, so that the others do not come again.
 */
static bool send_rest(struct consumer *consumer, struct bundle *bundle) {
    warren_message *rest =
        pack_select(bundle->arrival.message, bundle->offsets, bundle->count, is_waiting, bundle);
    origin_write(rest, bundle->arrival.route);
    if (bundle->arrival.redelivered || memchr(bundle->states, PART_RETURNED, bundle->count))
        warren_message_set_header_integer(rest, HEADER_REDELIVERED, 1);
    return relay_copy(consumer, &bundle->whole, rest, NULL);
}

/* Unless the consumer has stopped, a pack that was begun stays: its rest is next in line. */
static void give_back(struct consumer *consumer, struct bundle *bundle) {
    if (bundle->held || bundle->whole.errand || (is_begun(bundle) && consumer->want <= WANT_PAUSED))
        return;
    const bool may_split =
        consumer->splits_packs && !consumer->deletes_queue && !consumer_reads_stream(consumer);
    if (!is_begun(bundle) || !may_split || !send_rest(consumer, bundle))
        finish(consumer, bundle, SETTLE_HAND_BACK);
}

void unpacker_give_back(struct consumer *consumer) {
    for (struct bundle *bundle = TAILQ_FIRST(&consumer->unpacker.bundles), *next = NULL; bundle;
         bundle = next) {
        next = TAILQ_NEXT(bundle, link);
        give_back(consumer, bundle);
    }
}

void unpacker_review(struct consumer *consumer) {
    feed(consumer);
    if (consumer->want != WANT_CONSUMING && !consumer->is_consuming)
        unpacker_give_back(consumer);
}

static void on_end_of_turn(struct chore *chore) {
    unpacker_review(CONTAINER_OF(chore, struct consumer, unpacker.feed));
}

void unpacker_settle(struct consumer *consumer, struct receipt *receipt,
                     enum settlement settlement) {
    struct bundle *bundle = receipt->bundle;
    if (receipt->part == WHOLE || !bundle->whole.is_packed) {
        finish(consumer, bundle, settlement);
        return;
    }
    const bool returns = !consumer_reads_stream(consumer) &&
                         (settlement == SETTLE_REQUEUE || settlement == SETTLE_HAND_BACK);
    bundle->states[receipt->part] = returns ? PART_RETURNED : PART_DONE;
    bundle->held--;
    bundle->waiting += returns;
    consumer->unpacker.waiting += returns;
    if (returns && receipt->part < bundle->next)
        bundle->next = receipt->part;
    if (!bundle->held && !bundle->waiting)
        finish(consumer, bundle, SETTLE_ACK);
}

/* ---- Taking in ---- */

/* New: what a handler's checks will refuse, with the reason. */
static warren_message *unreadable(warren_message *pack, const char *fault) {
    warren_message *copy = message_clone(pack);
    message_set_fault(copy, WARREN_INVALID, fault);
    message_seal(copy);
    return copy;
}

static struct bundle *bundle_new(const struct arrival *arrival) {
    const char *fault = NULL;
    const size_t parts = is_pack(arrival->message) ? pack_count(arrival->message, &fault) : 0;
    const size_t count = parts ? parts : 1;
    const size_t exchange_size = strlen(arrival->route.exchange) + 1;
    const size_t key_size = strlen(arrival->route.key) + 1;
    struct bundle *bundle = calloc(1, sizeof *bundle + (count + 1) * sizeof *bundle->offsets +
                                          count + exchange_size + key_size);
    if (!bundle)
        return NULL;
    bundle->whole =
        (struct receipt){.is_held = true, .is_packed = parts > 0, .part = WHOLE, .bundle = bundle};
    bundle->count = bundle->waiting = count;
    bundle->states = (uint8_t *)(bundle->offsets + count + 1);
    char *names = (char *)bundle->states + count;
    bundle->arrival = *arrival;
    bundle->arrival.route.exchange = memcpy(names, arrival->route.exchange, exchange_size);
    bundle->arrival.route.key = memcpy(names + exchange_size, arrival->route.key, key_size);
    bundle->arrival.message = fault && !parts ? unreadable(arrival->message, fault)
                                              : warren_message_ref(arrival->message);
    if (parts) {
        pack_index(arrival->message, bundle->offsets);
        bundle->arrival.redelivered |=
            field_find(arrival->message->headers, HEADER_REDELIVERED) != NULL;
    }
    return bundle;
}

/* A reader of a stream that was cut off in the middle of this pack goes on from there. */
static void find_place(struct consumer *consumer, struct bundle *bundle) {
    const int64_t expected = consumer->start.value;
    const size_t taken = consumer->start_part;
    consumer_note_offset(consumer, &bundle->whole, bundle->arrival.message);
    if (bundle->whole.offset == expected && taken < bundle->count) {
        memset(bundle->states, PART_DONE, taken);
        bundle->waiting -= taken;
    }
}

void unpacker_add(struct consumer *consumer, const struct arrival *arrival) {
    struct bundle *bundle = bundle_new(arrival);
    if (!bundle) {
        consumer_restart(consumer);
        return;
    }
    find_place(consumer, bundle);
    TAILQ_INSERT_TAIL(&consumer->unpacker.bundles, bundle, link);
    consumer->unpacker.waiting += bundle->waiting;
    feed(consumer);
}

void unpacker_init(struct unpacker *unpacker) {
    *unpacker = (struct unpacker){.feed.run = on_end_of_turn};
    TAILQ_INIT(&unpacker->bundles);
}

bool unpacker_precedes(const struct unpacker *unpacker, uint64_t tag) {
    return !TAILQ_EMPTY(&unpacker->bundles) && TAILQ_FIRST(&unpacker->bundles)->arrival.tag < tag;
}

bool unpacker_has_unbegun(const struct unpacker *unpacker, uint64_t tag) {
    const struct bundle *bundle = TAILQ_FIRST(&unpacker->bundles);
    while (bundle && is_begun(bundle))
        bundle = TAILQ_NEXT(bundle, link);
    return bundle && bundle->arrival.tag <= tag;
}

void unpacker_clear(struct consumer *consumer) {
    chore_cancel(&consumer->unpacker.feed);
    for (struct bundle *bundle = TAILQ_FIRST(&consumer->unpacker.bundles), *next = NULL; bundle;
         bundle = next) {
        next = TAILQ_NEXT(bundle, link);
        if (bundle->waiting)
            consumer_rewind(consumer, bundle->whole.offset, bundle->count - bundle->waiting);
        drop(consumer, bundle);
    }
}
