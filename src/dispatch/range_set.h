/* A set of positive numbers, kept as ranges in bounded memory. When it runs out of room it takes in
 * numbers that were not added; it never loses one that was. It belongs to one thread. */
#ifndef DISPATCH_RANGE_SET_H
#define DISPATCH_RANGE_SET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { RANGE_SET_MOST_RANGES = 1024 };

/* Zero it. */
struct range_set {
    struct range *ranges; /* Ascending, and not touching. */
    size_t count;
    size_t capacity;
    int64_t floor; /* Every number up to this is in the set too. */
};

void range_set_add(struct range_set *set, int64_t first, int64_t last);
void range_set_remove(struct range_set *set, int64_t number);
bool range_set_has(const struct range_set *set, int64_t number);
void range_set_free(struct range_set *set);

#endif
