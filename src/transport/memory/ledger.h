/* Entries under rising numbers, which may leave in any order: a channel's unsettled deliveries by
 * tag, or a stream's log by offset. The broker's lock guards it. */
#ifndef TRANSPORT_MEMORY_LEDGER_H
#define TRANSPORT_MEMORY_LEDGER_H

#include "transport/memory/batch.h"

#include <stdint.h>

struct mem_entry;

struct mem_line {
    uint64_t number;
    struct mem_entry *entry; /* NULL once it was taken. */
};

struct mem_ledger {
    struct mem_batch lines;
    size_t first; /* All lines before it were taken. */
    size_t kept;  /* The lines that were not. */
};

/* `number` is above all earlier ones. False without memory. */
bool mem_ledger_add(struct mem_ledger *ledger, uint64_t number, struct mem_entry *entry);

/* The first line with at least that number, or NULL. It is valid until the next addition. */
struct mem_line *mem_ledger_seek(const struct mem_ledger *ledger, uint64_t number);

struct mem_entry *mem_ledger_take(struct mem_ledger *ledger, struct mem_line *line);

/* For an empty ledger, which can be used again. */
void mem_ledger_free(struct mem_ledger *ledger);

#endif
