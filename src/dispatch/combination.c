/*
 * A future that combines other futures, its parts. It waits for all of them, or for the first. Safe
 * on any thread.
 *
 * A part completes the combination while holding its own lock. To avoid deadlock, the combination
 * never takes a part's lock while holding its own. The parts hold no reference to the combination,
 * so releasing it frees it even if they never complete.
 */
#include "core/container.h"
#include "core/error.h"
#include "dispatch/future.h"

#include <limits.h>

enum { NO_PART = -1 };

struct part {
    struct watcher watcher;
    warren_future *future;
    struct combination *combination;
};

struct combination {
    warren_future future;
    bool is_race;
    atomic_int remaining;     /* How many more parts must be done. */
    atomic_int deciding_part; /* The part that brought `remaining` to zero. */
    int count;
    struct part parts[];
};

static struct combination *combination_of(const warren_future *future) {
    return CONTAINER_OF(future, struct combination, future);
}

static void on_part_done(struct watcher *watcher) {
    const struct part *part = CONTAINER_OF(watcher, struct part, watcher);
    struct combination *combination = part->combination;
    if (atomic_fetch_sub(&combination->remaining, 1) != 1 ||
        warren_future_is_done(&combination->future))
        return;
    combination->deciding_part = (int)(part - combination->parts);
    future_complete(&combination->future, NULL, NULL);
}

/* Returns the winner of a race, or otherwise the first part that failed. */
static warren_future *source(warren_future *future, instant deadline) {
    const struct combination *combination = combination_of(future);
    if (combination->deciding_part == NO_PART)
        return NULL;
    if (combination->is_race)
        return combination->parts[combination->deciding_part].future;
    for (int i = 0; i < combination->count; i++)
        if (!future_refine(combination->parts[i].future, deadline) ||
            combination->parts[i].future->error)
            return combination->parts[i].future;
    return NULL;
}

static void release_parts(warren_future *future) {
    struct combination *combination = combination_of(future);
    for (int i = 0; i < combination->count; i++) {
        future_unwatch(combination->parts[i].future, &combination->parts[i].watcher);
        warren_future_release(combination->parts[i].future);
    }
}

static void destroy(warren_future *future) {
    free(combination_of(future));
}

static const struct future_type type = {
    .source = source, .on_last_release = release_parts, .destroy = destroy};

static bool check_parts(warren_future *const *futures, size_t count, warren_error *error) {
    if (count > INT_MAX)
        return error_set(error, WARREN_TOO_LARGE, "%zu futures are too many to combine", count);
    if (count && !handle_given(futures, "array of futures", error))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!handle_given(futures[i], "future", error) || !future_can_complete(futures[i], error))
            return false;
    return true;
}

static warren_future *combine(warren_future *const *futures, size_t count, bool is_race,
                              warren_error *error) {
    struct combination *combination =
        check_parts(futures, count, error)
            ? allocate(sizeof *combination + count * sizeof *combination->parts, error)
            : NULL;
    if (!combination)
        return NULL;
    *combination = (struct combination){
        .is_race = is_race,
        .remaining = is_race ? 1 : (int)count,
        .deciding_part = NO_PART,
        .count = (int)count,
    };
    future_init(&combination->future, &type);
    for (size_t i = 0; i < count; i++) {
        combination->parts[i] =
            (struct part){{on_part_done}, warren_future_ref(futures[i]), combination};
        future_watch(futures[i], &combination->parts[i].watcher);
    }
    if (count == 0)
        future_complete(&combination->future, NULL, NULL);
    return &combination->future;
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
        return NO_PART;
    return combination_of(race)->deciding_part;
}

bool warren_future_wait_all(warren_future *const *futures, size_t count, unsigned timeout_ms,
                            warren_error *error) {
    warren_future *all = warren_future_all(futures, count, error);
    if (!all)
        return false;
    const instant deadline = deadline_for(timeout_ms);
    const bool succeeded =
        future_await(all, deadline)
            ? future_report_by(all, deadline, error)
            : future_wait_failed(error, "%d of %zu futures are not done after %u ms",
                                 combination_of(all)->remaining, count, timeout_ms);
    warren_future_release(all);
    return succeeded;
}

int warren_future_wait_first(warren_future *const *futures, size_t count, unsigned timeout_ms,
                             warren_error *error) {
    warren_future *race = warren_future_first(futures, count, error);
    if (!race)
        return NO_PART;
    future_await(race, deadline_for(timeout_ms));
    const int winner = warren_future_winner(race);
    if (winner == NO_PART)
        future_wait_failed(error, "none of %zu futures is done after %u ms", count, timeout_ms);
    warren_future_release(race);
    return winner;
}
