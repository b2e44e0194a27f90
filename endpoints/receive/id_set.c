/* The ids that a user asked for. One thread at a time. */
#include "endpoints/receive/id_set.h"

#include "core/error.h"
#include "core/text.h"

enum { SHOWN_ID_SIZE = 128 };

struct wanted_id {
    const char *text;
    bool is_found;
};

static int compare(const void *first, const void *second) {
    return strcmp(((const struct wanted_id *)first)->text,
                  ((const struct wanted_id *)second)->text);
}

bool id_set_init(struct id_set *set, const char *const *ids, warren_error *error) {
    size_t count = 0;
    while (ids[count])
        count++;
    set->ids = allocate((count + 1) * sizeof *set->ids, error);
    if (!set->ids)
        return false;
    for (size_t i = 0; i < count; i++)
        set->ids[i] = (struct wanted_id){.text = ids[i]};
    qsort(set->ids, count, sizeof *set->ids, compare);
    for (size_t i = 0; i < count; i++)
        if (!set->count || compare(&set->ids[set->count - 1], &set->ids[i]) != 0)
            set->ids[set->count++] = set->ids[i];
    set->missing = set->count;
    return true;
}

void id_set_free(struct id_set *set) {
    free(set->ids);
}

bool id_set_match(struct id_set *set, const char *id) {
    const struct wanted_id key = {.text = id};
    struct wanted_id *wanted = id ? bsearch(&key, set->ids, set->count, sizeof key, compare) : NULL;
    if (!wanted)
        return false;
    set->missing -= !wanted->is_found;
    wanted->is_found = true;
    return true;
}

void id_set_format_missing(const struct id_set *set, char *text, size_t size) {
    static const char longest_ending[] = ", \"\" and 18446744073709551615 more";
    size_t length = 0;
    size_t shown = 0;
    for (size_t i = 0; i < set->count; i++) {
        if (set->ids[i].is_found)
            continue;
        char id[SHOWN_ID_SIZE];
        text_escape(id, sizeof id, set->ids[i].text);
        if (length + strlen(id) + sizeof longest_ending > size)
            break;
        text_format(text + length, size - length, "%s\"%s\"", shown++ ? ", " : "", id);
        length += strlen(text + length);
    }
    if (shown < set->missing)
        text_format(text + length, size - length, " and %zu more", set->missing - shown);
}
