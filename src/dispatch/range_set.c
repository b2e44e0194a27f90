/* A set of positive numbers, kept as ranges in bounded memory. It belongs to one thread. */
#include "dispatch/range_set.h"

#include <stdlib.h>
#include <string.h>

struct range {
    int64_t first;
    int64_t last;
};

/* The index of the first range that ends at `number` or later. */
static size_t search(const struct range_set *set, int64_t number) {
    size_t low = 0;
    for (size_t high = set->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (set->ranges[middle].last < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void erase(struct range_set *set, size_t index) {
    set->count--;
    memmove(set->ranges + index, set->ranges + index + 1,
            (set->count - index) * sizeof *set->ranges);
}

static void raise_floor(struct range_set *set, int64_t number) {
    set->floor = number > set->floor ? number : set->floor;
}

static bool grow(struct range_set *set) {
    const size_t capacity = set->capacity ? 2 * set->capacity : 1;
    struct range *ranges =
        capacity <= RANGE_SET_MOST_RANGES ? realloc(set->ranges, capacity * sizeof *ranges) : NULL;
    if (ranges) {
        set->ranges = ranges;
        set->capacity = capacity;
    }
    return ranges != NULL;
}

/* Without room, the lowest range goes under the floor. */
static void insert(struct range_set *set, size_t index, struct range range) {
    if (set->count == set->capacity && !grow(set)) {
        raise_floor(set, index ? set->ranges[0].last : range.last);
        if (index-- == 0)
            return;
        erase(set, 0);
    }
    memmove(set->ranges + index + 1, set->ranges + index, (set->count - index) * sizeof range);
    set->ranges[index] = range;
    set->count++;
}

void range_set_add(struct range_set *set, int64_t first, int64_t last) {
    const size_t index = search(set, first - 1);
    while (index < set->count && set->ranges[index].first - 1 <= last) {
        first = set->ranges[index].first < first ? set->ranges[index].first : first;
        last = set->ranges[index].last > last ? set->ranges[index].last : last;
        erase(set, index);
    }
    insert(set, index, (struct range){first, last});
}

void range_set_remove(struct range_set *set, int64_t number) {
    const size_t index = search(set, number);
    if (index == set->count || set->ranges[index].first > number)
        return;
    const struct range range = set->ranges[index];
    erase(set, index);
    if (range.first < number)
        range_set_add(set, range.first, number - 1);
    if (number < range.last)
        range_set_add(set, number + 1, range.last);
}

bool range_set_has(const struct range_set *set, int64_t number) {
    const size_t index = search(set, number);
    return number <= set->floor || (index < set->count && set->ranges[index].first <= number);
}

void range_set_free(struct range_set *set) {
    free(set->ranges);
}
