/* Futures made of other futures: all of them, or the first. Any thread.
 *
 * A part completes the whole while its own lock is held, so the whole never takes a part's lock
 * while it holds its own. The parts hold no reference to it: once released, it leaves no trace. */
#include "core/container.h"
#include "core/error.h"
#include "dispatch/future.h"

#include <limits.h>

enum { NOBODY = -1 };

struct part {
    struct watcher watcher;
    warren_future *future;
    struct combination *whole;
};

struct combination {
    warren_future future;
    bool is_race;
    atomic_int missing; /* How many more parts must be done. */
    atomic_int decider; /* The part that brought `missing` to zero. */
    int count;
    struct part parts[];
};

static struct combination *combination_of(const warren_future *future) {
    return CONTAINER_OF(future, struct combination, future);
}

static void on_part_done(struct watcher *watcher) {
    const struct part *part = CONTAINER_OF(watcher, struct part, watcher);
    struct combination *whole = part->whole;
    if (atomic_fetch_sub(&whole->missing, 1) != 1 || warren_future_is_done(&whole->future))
        return;
    whole->decider = (int)(part - whole->parts);
    future_complete(&whole->future, NULL, NULL);
}

/* The winner of a race; otherwise the first part that failed. */
static warren_future *source(warren_future *future) {
    const struct combination *whole = combination_of(future);
    if (whole->decider == NOBODY)
        return NULL;
    if (whole->is_race)
        return whole->parts[whole->decider].future;
    for (int i = 0; i < whole->count; i++)
        if (future_outcome(whole->parts[i].future))
            return whole->parts[i].future;
    return NULL;
}

static void let_go(warren_future *future) {
    struct combination *whole = combination_of(future);
    for (int i = 0; i < whole->count; i++) {
        future_unwatch(whole->parts[i].future, &whole->parts[i].watcher);
        warren_future_release(whole->parts[i].future);
    }
}

static void destroy(warren_future *future) {
    free(combination_of(future));
}

static const struct future_type type = {.source = source, .let_go = let_go, .destroy = destroy};

static bool check_parts(warren_future *const *futures, size_t count, warren_error *error) {
    if (count > INT_MAX)
        return error_set(error, WARREN_TOO_LARGE, "%zu futures are too many to combine", count);
    if (count && !handle_given(futures, "array of futures", error))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!handle_given(futures[i], "future", error))
            return false;
    return true;
}

static warren_future *combine(warren_future *const *futures, size_t count, bool is_race,
                              warren_error *error) {
    struct combination *whole = check_parts(futures, count, error)
                                    ? allocate(sizeof *whole + count * sizeof *whole->parts, error)
                                    : NULL;
    if (!whole)
        return NULL;
    *whole = (struct combination){
        .is_race = is_race,
        .missing = is_race ? 1 : (int)count,
        .decider = NOBODY,
        .count = (int)count,
    };
    future_init(&whole->future, &type);
    for (size_t i = 0; i < count; i++) {
        whole->parts[i] = (struct part){{on_part_done}, warren_future_ref(futures[i]), whole};
        future_watch(futures[i], &whole->parts[i].watcher);
    }
    if (count == 0)
        future_complete(&whole->future, NULL, NULL);
    return &whole->future;
}

warren_future *warren_future_all(warren_future *const *futures, size_t count, warren_error *error) {
    return combine(futures, count, false, error);
}

warren_future *warren_future_first(warren_future *const *futures, size_t count,
                                   warren_error *error) {
    if (count > 0)
        return combine(futures, count, true, error);
    error_set(error, WARREN_INVALID, "a race needs at least one future");
    return NULL;
}

int warren_future_winner(const warren_future *race) {
    if (!warren_future_is_done(race) || race->type != &type || !combination_of(race)->is_race)
        return NOBODY;
    return combination_of(race)->decider;
}

bool warren_future_wait_all(warren_future *const *futures, size_t count, unsigned timeout_ms,
                            warren_error *error) {
    warren_future *all = warren_future_all(futures, count, error);
    if (!all)
        return false;
    const bool succeeded =
        future_await(all, deadline_for(timeout_ms))
            ? future_succeeds(all, error)
            : future_wait_failed(error, "%d of %zu futures are not done after %u ms",
                                 combination_of(all)->missing, count, timeout_ms);
    warren_future_release(all);
    return succeeded;
}

int warren_future_wait_first(warren_future *const *futures, size_t count, unsigned timeout_ms,
                             warren_error *error) {
    warren_future *race = warren_future_first(futures, count, error);
    if (!race)
        return NOBODY;
    future_await(race, deadline_for(timeout_ms));
    const int winner = warren_future_winner(race);
    if (winner == NOBODY)
        future_wait_failed(error, "none of %zu futures is done after %u ms", count, timeout_ms);
    warren_future_release(race);
    return winner;
}
