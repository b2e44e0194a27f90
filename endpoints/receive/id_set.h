/* The ids that a user asked for, and which of them have been found. One thread at a time. */
#ifndef ENDPOINTS_RECEIVE_ID_SET_H
#define ENDPOINTS_RECEIVE_ID_SET_H

#include <warren/error.h>

struct id_set {
    struct wanted_id *ids; /* Sorted, with no repeats. */
    size_t count;
    size_t missing;
};

/* `set` starts as zeros. `ids` ends with NULL, and its strings outlive the set. */
bool id_set_init(struct id_set *set, const char *const *ids, warren_error *error);
void id_set_free(struct id_set *set);

/* Returns whether the set has `id`, which may be NULL, and notes that it was found. */
bool id_set_match(struct id_set *set, const char *id);

/* Writes the missing ids as a list in quotes. If they do not fit, it says how many are left out. */
void id_set_format_missing(const struct id_set *set, char *text, size_t size);

#endif
