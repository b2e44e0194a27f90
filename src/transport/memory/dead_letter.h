/*
 * Dead-letters messages that expired, overflowed or were rejected. The broker's lock must be held.
 */
#ifndef TRANSPORT_MEMORY_DEAD_LETTER_H
#define TRANSPORT_MEMORY_DEAD_LETTER_H

#include "transport/memory/entry.h"

/*
 * Takes ownership of an entry that is in no list. It is added to the broker's `dying` list, or
 * freed if its queue has no dead-letter exchange.
 */
void mem_dead_letter(struct mem_entry *entry, enum mem_death death);

/* Takes ownership of an entry from the `dying` list, and routes it to its queue's dead-letter
 * exchange. */
void mem_dead_letter_send(struct mem_entry *entry);

#endif
