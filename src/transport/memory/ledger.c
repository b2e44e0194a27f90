/* Entries under rising numbers, in a sorted array. The broker's lock guards it. */
#include "transport/memory/ledger.h"

static void close_gaps(struct mem_ledger *ledger) {
    struct mem_line *lines = ledger->lines.items;
    size_t count = 0;
    for (size_t i = ledger->first; i < ledger->lines.count; i++)
        if (lines[i].entry)
            lines[count++] = lines[i];
    ledger->first = 0;
    ledger->lines.count = count;
}

bool mem_ledger_add(struct mem_ledger *ledger, uint64_t number, struct mem_entry *entry) {
    if (ledger->kept <= ledger->lines.count / 2)
        close_gaps(ledger);
    struct mem_line *line = mem_batch_add(&ledger->lines, sizeof *line);
    if (!line)
        return false;
    *line = (struct mem_line){number, entry};
    ledger->kept++;
    return true;
}

struct mem_line *mem_ledger_seek(const struct mem_ledger *ledger, uint64_t number) {
    struct mem_line *lines = ledger->lines.items;
    size_t low = ledger->first;
    size_t high = ledger->lines.count;
    while (low < high && lines[low].number < number) {
        const size_t middle = low + (high - low) / 2;
        if (lines[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    while (low < ledger->lines.count && !lines[low].entry)
        low++;
    return low < ledger->lines.count ? &lines[low] : NULL;
}

struct mem_entry *mem_ledger_take(struct mem_ledger *ledger, struct mem_line *line) {
    const struct mem_line *lines = ledger->lines.items;
    struct mem_entry *entry = line->entry;
    line->entry = NULL;
    ledger->kept--;
    while (ledger->first < ledger->lines.count && !lines[ledger->first].entry)
        ledger->first++;
    return entry;
}

void mem_ledger_free(struct mem_ledger *ledger) {
    mem_batch_free(&ledger->lines);
    *ledger = (struct mem_ledger){0};
}
