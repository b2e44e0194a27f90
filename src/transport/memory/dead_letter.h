/* What becomes of a message that its queue gives up. The broker's lock guards it all. */
#ifndef TRANSPORT_MEMORY_DEAD_LETTER_H
#define TRANSPORT_MEMORY_DEAD_LETTER_H

#include "transport/memory/entry.h"

/* Takes an entry that is in no list: it joins the broker's dying, or has nowhere to go. */
void mem_dead_letter(struct mem_entry *entry, enum mem_death death);

/* Routes one of the dying to its queue's dead-letter exchange, and frees the entry. */
void mem_dead_letter_send(struct mem_entry *entry);

#endif
