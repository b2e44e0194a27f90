/* Lists the timestamps that a message may have had when it was signed. No state. */
#include "endpoints/security/signed_timestamps.h"

#include "core/container.h"

/* Each candidate costs a MAC of the whole message, and a forgery gets to try them all. So the
 * search for an event's time goes only as far back as fits in SEARCH_BYTES. */
enum { MOST_SECONDS_BEFORE = 30, MOST_SECONDS_AFTER = 5, SEARCH_BYTES = 4 << 20 };

static void add(struct timestamp_candidates *candidates, struct timestamps candidate) {
    for (size_t i = 0; i < candidates->count; i++)
        if (candidates->items[i].seconds == candidate.seconds &&
            candidates->items[i].milliseconds == candidate.milliseconds)
            return;
    if (candidates->count < LENGTH_OF(candidates->items))
        candidates->items[candidates->count++] = candidate;
}

/* Warren 0.1.0 signs an event's time without saving it. That time is close to the broker's: earlier
 * by the time spent in the publisher's buffer, or later if the publisher's clock is ahead. */
static void add_nearby(struct timestamp_candidates *candidates, int64_t seconds, size_t size) {
    if (seconds < MOST_SECONDS_BEFORE || seconds > INT64_MAX - MOST_SECONDS_AFTER)
        return;
    size_t hashed = 0;
    for (int distance = 1; distance <= MOST_SECONDS_BEFORE && hashed < SEARCH_BYTES; distance++) {
        add(candidates, (struct timestamps){seconds - distance});
        if (distance <= MOST_SECONDS_AFTER)
            add(candidates, (struct timestamps){seconds + distance});
        hashed += size;
    }
}

void signed_timestamps_list(struct timestamp_candidates *candidates,
                            const warren_envelope *envelope) {
    const warren_message *message = envelope->message;
    const struct timestamps arrived = timestamps_of(message);
    candidates->count = 0;
    if (!timestamps_may_be_brokers(message)) {
        add(candidates, arrived);
        return;
    }
    /* The saved ones may be the broker's too, if a retry saved them and not the signer. */
    const struct timestamps saved = timestamps_saved(message);
    const int64_t seconds[] = {saved.seconds, 0, arrived.seconds};
    const struct field *const milliseconds[] = {saved.milliseconds, NULL, arrived.milliseconds};
    for (size_t i = 0; i < LENGTH_OF(milliseconds); i++)
        for (size_t j = 0; j < LENGTH_OF(seconds); j++)
            add(candidates, (struct timestamps){seconds[j], milliseconds[i]});
    if (envelope->kind == WARREN_EVENT)
        add_nearby(candidates, saved.seconds ? saved.seconds : arrived.seconds,
                   message->size + fields_size(message->headers));
}
