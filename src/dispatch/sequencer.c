/* The rules of ordering. It belongs to one thread. */
#include "dispatch/sequencer.h"

#include "core/container.h"
#include "core/error.h"
#include "core/hash.h"
#include "dispatch/range_set.h"

#include <string.h>

enum {
    DEFAULT_GAP_TIMEOUT_MS = 5000,
    DEFAULT_MAX_MESSAGES = 1024,
    DEFAULT_MAX_SOURCES = 1024,
    DEFAULT_MAX_BYTES = 64 << 20,
};

/* A source's turn if it has an item to release, and if it waits on for a gap that was reported. */
#define AT_ONCE INT64_MIN
#define REPORTED (NEVER - 1)

struct place {
    struct place_key {
        struct source *source;
        int64_t number;
    } key;
    struct timer rank; /* In its source's line, unless it is out. What is "due" is its number. */
    void *item;        /* NULL while it is owed. */
    size_t size;
    void *copy; /* Came after `item`, and takes its place if that is not handled. */
    size_t copy_size;
    instant since;
    bool is_late; /* Its number was missed. Nothing waits for it, so it is never owed. */
    UT_hash_handle hh;
};

struct source {
    int64_t next; /* The lowest number whose turn has not come. */
    /* Numbers below `next` that were never handled. Only the others can be duplicates. */
    struct range_set missed;
    int64_t reported; /* The start of the gap that it is known to wait for. */
    instant progress_at;
    int64_t waited_for; /* The start of a gap that had lasted `waited_ms` before a recall. */
    int64_t waited_ms;
    struct timer_heap line;
    size_t places;
    struct timer turn;
    TAILQ_ENTRY(source) link;
    UT_hash_handle hh;
    char name[];
};

/* There is one writer at a time, so this needs no locked instruction. */
static void count(_Atomic uint64_t *counter, int64_t change) {
    const uint64_t value = atomic_load_explicit(counter, memory_order_relaxed);
    atomic_store_explicit(counter, value + (uint64_t)change, memory_order_relaxed);
}

bool sequencer_init(struct sequencer *sequencer, const warren_ordering_options *options,
                    warren_error *error) {
    *sequencer = (struct sequencer){.options = options ? *options : (warren_ordering_options){0}};
    TAILQ_INIT(&sequencer->idle);
    warren_ordering_options *own = &sequencer->options;
    own->gap_timeout_ms = own->gap_timeout_ms ? own->gap_timeout_ms : DEFAULT_GAP_TIMEOUT_MS;
    own->max_messages = own->max_messages ? own->max_messages : DEFAULT_MAX_MESSAGES;
    own->max_sources = own->max_sources ? own->max_sources : DEFAULT_MAX_SOURCES;
    own->max_bytes = own->max_bytes ? own->max_bytes : DEFAULT_MAX_BYTES;
    return options_known(own, error) &&
           ((unsigned)own->policy <= WARREN_GAP_FAIL ||
            error_set(error, WARREN_INVALID, "%d is not a gap policy", (int)own->policy));
}

/* ---- Sources ---- */

static struct place *first_in_line(const struct source *source) {
    return source->line.earliest ? CONTAINER_OF(source->line.earliest, struct place, rank) : NULL;
}

/* The lowest number that the source waits for. */
static int64_t awaited(const struct source *source) {
    const struct place *first = first_in_line(source);
    return first && first->key.number < source->next ? first->key.number : source->next;
}

static int64_t waited_ms_of(const struct source *source) {
    return source->waited_for == awaited(source) ? source->waited_ms : 0;
}

/* A gap is timed from when a message showed it or the source last moved on, whichever is later. */
static instant next_turn(const struct sequencer *sequencer, const struct source *source) {
    const struct place *first = first_in_line(source);
    if (!first)
        return NEVER;
    if (first->item && first->key.number <= source->next)
        return AT_ONCE;
    if (source->reported == awaited(source))
        return REPORTED;
    return clock_add_ms(first->since > source->progress_at ? first->since : source->progress_at,
                        sequencer->options.gap_timeout_ms - waited_ms_of(source));
}

static void schedule(struct sequencer *sequencer, struct source *source) {
    timer_set(&sequencer->turns, &source->turn, next_turn(sequencer, source));
}

static struct source *add_source(struct sequencer *sequencer, const struct offer *offer) {
    const size_t length = strlen(offer->source);
    struct source *source = malloc(sizeof *source + length + 1);
    if (!source)
        return NULL;
    *source = (struct source){.next = sequencer->options.join_late ? offer->number : 1};
    memcpy(source->name, offer->source, length + 1);
    HASH_ADD_KEYPTR(hh, sequencer->sources, source->name, (unsigned)length, source);
    if (!HASH_WAS_ADDED(source)) {
        free(source);
        return NULL;
    }
    if (source->next > 1)
        range_set_add(&source->missed, 1, source->next - 1);
    TAILQ_INSERT_TAIL(&sequencer->idle, source, link);
    count(&sequencer->counts.sources, 1);
    return source;
}

static void forget_source(struct sequencer *sequencer, struct source *source) {
    TAILQ_REMOVE(&sequencer->idle, source, link);
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an idle source is in the table. */
    HASH_DEL(sequencer->sources, source);
    count(&sequencer->counts.sources, -1);
    range_set_free(&source->missed);
    free(source);
}

static void forget_surplus_sources(struct sequencer *sequencer) {
    for (struct source *source = TAILQ_FIRST(&sequencer->idle), *next = NULL;
         source && sequencer->counts.sources > sequencer->options.max_sources; source = next) {
        next = TAILQ_NEXT(source, link);
        if (source != sequencer->latest)
            forget_source(sequencer, source);
    }
}

/* ---- Places ---- */

static bool is_out(const struct place *place) {
    return !timer_is_set(&place->rank);
}

static struct place *find_place(struct sequencer *sequencer, struct source *source,
                                int64_t number) {
    struct place_key key;
    memset(&key, 0, sizeof key); /* Its padding, if it has any, is hashed too. */
    key.source = source;
    key.number = number;
    struct place *place = NULL;
    if (source->places)
        HASH_FIND(hh, sequencer->places, &key, sizeof key, place);
    return place;
}

static struct place *add_place(struct sequencer *sequencer, struct source *source, int64_t number) {
    struct place *place = calloc(1, sizeof *place);
    if (!place)
        return NULL;
    place->key.source = source;
    place->key.number = number;
    HASH_ADD(hh, sequencer->places, key, sizeof place->key, place);
    if (!HASH_WAS_ADDED(place)) {
        free(place);
        return NULL;
    }
    if (source->places++ == 0)
        TAILQ_REMOVE(&sequencer->idle, source, link);
    return place;
}

static void free_place(struct sequencer *sequencer, struct place *place) {
    struct source *source = place->key.source;
    timer_clear(&source->line, &place->rank);
    free(place);
    if (--source->places == 0)
        TAILQ_INSERT_TAIL(&sequencer->idle, source, link);
}

static void remove_place(struct sequencer *sequencer, struct place *place) {
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a place is in the table. */
    HASH_DEL(sequencer->places, place);
    free_place(sequencer, place);
}

static void count_held(struct sequencer *sequencer, const struct place *place, int64_t sign) {
    count(&sequencer->counts.held, sign);
    count(&sequencer->counts.held_bytes, sign * (int64_t)place->size);
}

/* With a NULL `item` the place is owed. */
static void line_up(struct sequencer *sequencer, struct place *place, void *item, size_t size,
                    instant now) {
    struct source *source = place->key.source;
    place->item = item;
    place->size = size;
    place->copy = NULL;
    place->since = now;
    if (item)
        count_held(sequencer, place, 1);
    timer_set(&source->line, &place->rank, place->key.number);
    schedule(sequencer, source);
}

/* ---- Offers ---- */

static bool exceeds_limits(const struct sequencer *sequencer, size_t messages, size_t bytes) {
    return sequencer->counts.held + messages > sequencer->options.max_messages ||
           sequencer->counts.held_bytes + bytes > sequencer->options.max_bytes;
}

/* `source` is NULL for a new one. */
static bool must_refuse(const struct sequencer *sequencer, const struct source *source,
                        const struct offer *offer) {
    const warren_ordering_options *options = &sequencer->options;
    if (options->policy != WARREN_GAP_WAIT || sequencer->never_refuses)
        return false;
    if (!source && sequencer->counts.sources >= options->max_sources &&
        TAILQ_EMPTY(&sequencer->idle))
        return true;
    const bool must_wait =
        source ? offer->number > awaited(source) : offer->number > 1 && !options->join_late;
    return must_wait && exceeds_limits(sequencer, 1, offer->size);
}

static bool is_same(const struct sequencer *sequencer, const void *item,
                    const struct offer *offer) {
    return item && (!sequencer->is_same || sequencer->is_same(item, offer->item));
}

/* An item that is out may have lost its way back, so it cannot stand for its copy. */
static bool is_duplicate(const struct sequencer *sequencer, const struct source *source,
                         const struct place *place, const struct offer *offer) {
    if (!place)
        return offer->number < source->next && !range_set_has(&source->missed, offer->number);
    return is_same(sequencer, place->copy, offer) ||
           (!is_out(place) && is_same(sequencer, place->item, offer));
}

static bool is_repeat(const struct sequencer *sequencer, const struct place *place,
                      const struct offer *offer) {
    return place && sequencer->is_repeat &&
           ((place->item && sequencer->is_repeat(place->item, offer->item)) ||
            (place->copy && sequencer->is_repeat(place->copy, offer->item)));
}

static enum offer_result admit(struct sequencer *sequencer, struct source *source,
                               const struct offer *offer, instant now) {
    struct place *place = source ? find_place(sequencer, source, offer->number) : NULL;
    if (source && is_duplicate(sequencer, source, place, offer)) {
        count(&sequencer->counts.duplicates, 1);
        return is_repeat(sequencer, place, offer) ? OFFER_REPEATED : OFFER_DUPLICATE;
    }
    if (place && place->copy)
        return OFFER_CONFLICT;
    if (place && place->item) {
        place->copy = offer->item;
        place->copy_size = offer->size;
        return OFFER_TAKEN;
    }
    const bool is_late = source && !place && offer->number < source->next;
    if (is_late && !sequencer->keeps_late) {
        count(&sequencer->counts.late, 1);
        count(&sequencer->counts.duplicates, 1);
        return OFFER_DUPLICATE;
    }
    if (!is_late && must_refuse(sequencer, source, offer))
        return OFFER_FULL;
    if ((!source && !(source = add_source(sequencer, offer))) ||
        (!place && !(place = add_place(sequencer, source, offer->number))))
        return OFFER_NO_MEMORY;
    place->is_late = is_late;
    if (offer->number == awaited(source))
        source->progress_at = now;
    line_up(sequencer, place, offer->item, offer->size, now);
    sequencer->latest = source;
    forget_surplus_sources(sequencer);
    return OFFER_TAKEN;
}

enum offer_result sequencer_offer(struct sequencer *sequencer, const struct offer *offer,
                                  instant now) {
    if (sequencer->has_failed)
        return OFFER_FAILED;
    if (offer->number < 1 || offer->number == INT64_MAX ||
        strlen(offer->source) > WARREN_NAME_MAX) {
        count(&sequencer->counts.delivered, 1);
        return OFFER_UNNUMBERED;
    }
    struct source *source = NULL;
    HASH_FIND(hh, sequencer->sources, offer->source, (unsigned)strlen(offer->source), source);
    return admit(sequencer, source, offer, now);
}

/* ---- Turns ---- */

static void release_first(struct sequencer *sequencer, struct source *source, struct turn *turn) {
    struct place *place = first_in_line(source);
    timer_clear(&source->line, &place->rank);
    count_held(sequencer, place, -1);
    count(place->is_late ? &sequencer->counts.late : &sequencer->counts.delivered, 1);
    if (place->key.number == source->next)
        source->next++;
    if (!place->is_late)
        source->reported = 0;
    *turn = (struct turn){.item = place->item, .place = place, .is_late = place->is_late};
}

static void skip(struct sequencer *sequencer, struct source *source, const warren_gap *gap) {
    struct place *first = first_in_line(source);
    count(&sequencer->counts.skipped, gap->last - gap->first + 1);
    range_set_add(&source->missed, gap->first, gap->last);
    if (first->item)
        source->next = first->key.number;
    else
        remove_place(sequencer, first);
}

static void meet_gap(struct sequencer *sequencer, struct source *source, bool is_full,
                     struct turn *turn) {
    const struct place *first = first_in_line(source);
    *turn = (struct turn){.gap = {
                              .source = source->name,
                              .first = awaited(source),
                              .last = first->item ? first->key.number - 1 : first->key.number,
                              .policy = sequencer->options.policy,
                              .is_full = is_full,
                          }};
    if (turn->gap.policy == WARREN_GAP_SKIP)
        skip(sequencer, source, &turn->gap);
    else if (turn->gap.policy == WARREN_GAP_WAIT)
        source->reported = turn->gap.first;
    else
        sequencer->has_failed = true;
}

/* Whether a limit calls for the policy. Waiting changes nothing, so it is called for only once. */
static bool has_filled_up(struct sequencer *sequencer) {
    const bool was_full = sequencer->was_full;
    sequencer->was_full = exceeds_limits(sequencer, 0, 0) ||
                          sequencer->counts.sources > sequencer->options.max_sources;
    return sequencer->was_full && !(was_full && sequencer->options.policy == WARREN_GAP_WAIT);
}

bool sequencer_next(struct sequencer *sequencer, instant expired, struct turn *turn) {
    forget_surplus_sources(sequencer);
    struct timer *earliest = sequencer->turns.earliest;
    if (!earliest)
        sequencer->was_full = false;
    if (!earliest || sequencer->has_failed)
        return false;
    struct source *source = CONTAINER_OF(earliest, struct source, turn);
    if (earliest->due == AT_ONCE)
        release_first(sequencer, source, turn);
    else if (has_filled_up(sequencer))
        meet_gap(sequencer, source, true, turn);
    else if (earliest->due <= expired)
        meet_gap(sequencer, source, false, turn);
    else
        return false;
    schedule(sequencer, source);
    return true;
}

instant sequencer_deadline(const struct sequencer *sequencer) {
    const instant due = timers_next(&sequencer->turns);
    return due == REPORTED || sequencer->has_failed ? NEVER : due;
}

/* ---- How items end ---- */

void *sequencer_finish(struct sequencer *sequencer, struct place *place) {
    void *copy = place->copy;
    if (copy)
        count(&sequencer->counts.duplicates, 1);
    if (place->is_late)
        range_set_remove(&place->key.source->missed, place->key.number);
    remove_place(sequencer, place);
    return copy;
}

void sequencer_return(struct sequencer *sequencer, struct place *place, instant now) {
    if (place->is_late && !place->copy)
        remove_place(sequencer, place);
    else
        line_up(sequencer, place, place->copy, place->copy_size, now);
}

void sequencer_refuse(struct sequencer *sequencer, struct place *place, instant now) {
    range_set_add(&place->key.source->missed, place->key.number, place->key.number);
    place->is_late = true;
    sequencer_return(sequencer, place, now);
}

static void recall_place(struct sequencer *sequencer, struct place *place, instant now) {
    if (!is_out(place))
        count_held(sequencer, place, -1);
    if (place->key.number < place->key.source->next && !place->is_late)
        line_up(sequencer, place, NULL, 0, now);
    else
        remove_place(sequencer, place);
}

void sequencer_recall(struct sequencer *sequencer, bool (*is_recalled)(void *item),
                      void (*drop)(void *item), instant now) {
    for (struct place *place = sequencer->places, *next = NULL; place; place = next) {
        next = place->hh.next;
        void *item = place->item;
        if (place->copy)
            drop(place->copy);
        place->copy = NULL;
        if (!item || (is_out(place) && is_recalled && !is_recalled(item)))
            continue;
        recall_place(sequencer, place, now);
        drop(item);
    }
    sequencer_restart_timeouts(sequencer, now);
}

void sequencer_keep_timeouts(struct sequencer *sequencer, instant now, int64_t least_ms) {
    const int64_t timeout_ms = sequencer->options.gap_timeout_ms;
    sequencer->keeps_timeouts = true;
    for (struct source *source = sequencer->sources; source; source = source->hh.next) {
        const instant due = next_turn(sequencer, source);
        if (due == AT_ONCE || due >= REPORTED)
            continue;
        const int64_t left_ms = (clock_later(due, clock_add_ms(now, least_ms)) - now) / NS_PER_MS;
        source->waited_for = awaited(source);
        source->waited_ms = left_ms < timeout_ms ? timeout_ms - left_ms : 0;
    }
}

void sequencer_restart_timeouts(struct sequencer *sequencer, instant now) {
    for (struct source *source = sequencer->sources; source; source = source->hh.next) {
        if (!sequencer->keeps_timeouts)
            source->waited_ms = 0;
        source->progress_at = now;
        schedule(sequencer, source);
    }
}

void sequencer_clear(struct sequencer *sequencer, void (*drop)(void *item)) {
    sequencer_recall(sequencer, NULL, drop, 0);
    sequencer->turns = (struct timer_heap){0};
    struct place *place = sequencer->places;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the table is freed only with its last place. */
    HASH_CLEAR(hh, sequencer->places);
    for (struct place *next = NULL; place; place = next) {
        next = place->hh.next;
        free_place(sequencer, place);
    }
    for (struct source *source = sequencer->sources, *next = NULL; source; source = next) {
        next = source->hh.next;
        forget_source(sequencer, source);
    }
}

warren_ordering_stats sequencer_stats(const struct sequencer *sequencer) {
    return (warren_ordering_stats){
        .delivered = sequencer->counts.delivered,
        .duplicates = sequencer->counts.duplicates,
        .skipped = sequencer->counts.skipped,
        .late = sequencer->counts.late,
        .held = sequencer->counts.held,
        .held_bytes = sequencer->counts.held_bytes,
        .sources = sequencer->counts.sources,
    };
}
