/* Entries indexed by increasing numbers, in a sorted array. The broker's lock guards it. */
#include "transport/memory/numbered_list.h"

static void close_gaps(struct mem_numbered_list *list) {
    struct mem_numbered_item *lines = list->lines.items;
    size_t count = 0;
    for (size_t i = list->first; i < list->lines.count; i++)
        if (lines[i].entry)
            lines[count++] = lines[i];
    list->first = 0;
    list->lines.count = count;
}

bool mem_numbered_list_add(struct mem_numbered_list *list, uint64_t number,
                           struct mem_entry *entry) {
    if (list->kept <= list->lines.count / 2)
        close_gaps(list);
    struct mem_numbered_item *line = mem_batch_add(&list->lines, sizeof *line);
    if (!line)
        return false;
    *line = (struct mem_numbered_item){number, entry};
    list->kept++;
    return true;
}

struct mem_numbered_item *mem_numbered_list_seek(const struct mem_numbered_list *list,
                                                 uint64_t number) {
    struct mem_numbered_item *lines = list->lines.items;
    size_t low = list->first;
    size_t high = list->lines.count;
    while (low < high && lines[low].number < number) {
        const size_t middle = low + (high - low) / 2;
        if (lines[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    while (low < list->lines.count && !lines[low].entry)
        low++;
    return low < list->lines.count ? &lines[low] : NULL;
}

struct mem_entry *mem_numbered_list_take(struct mem_numbered_list *list,
                                         struct mem_numbered_item *line) {
    const struct mem_numbered_item *lines = list->lines.items;
    struct mem_entry *entry = line->entry;
    line->entry = NULL;
    list->kept--;
    while (list->first < list->lines.count && !lines[list->first].entry)
        list->first++;
    return entry;
}

void mem_numbered_list_free(struct mem_numbered_list *list) {
    mem_batch_free(&list->lines);
    *list = (struct mem_numbered_list){0};
}
