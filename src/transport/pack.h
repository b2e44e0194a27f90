/* Several messages as the body of one: see docs/packed.md for the format. No state. */
#ifndef TRANSPORT_PACK_H
#define TRANSPORT_PACK_H

#include "core/message.h"

#include <string.h>

#define CONTENT_TYPE_PACK "application/x-warren-pack"

enum {
    PACK_SIZE = 64 << 10,   /* What Warren fills one with, in bytes */
    PACK_PARTS = 256,       /* and in parts. */
    PACK_READ_PARTS = 4096, /* What it accepts. */
    PACK_FIRST_PART = 1,    /* The offset, after the version. */
};

static inline bool is_pack(const warren_message *message) {
    return message->property_sizes[PROPERTY_CONTENT_TYPE] == strlen(CONTENT_TYPE_PACK) &&
           strcmp(message->properties[PROPERTY_CONTENT_TYPE], CONTENT_TYPE_PACK) == 0;
}

/* The messages for one pack. Starts with `count` and `size` zero. */
struct packing {
    size_t count;
    size_t size;
    warren_message *parts[PACK_PARTS]; /* Borrowed. */
};

/* False if there is no room for `part`. */
bool packing_add(struct packing *packing, warren_message *part);

/* New and sealed, or NULL without memory. It is persistent if its first part is, and expires when
 * all of its parts have. */
warren_message *pack_new(const struct packing *packing);

/* Checks the framing and returns the number of parts. If that is 0, `*fault` says why. */
size_t pack_count(const warren_message *pack, const char **fault);

/* In the rest, `pack` has passed pack_count, and an offset is where a part or the pack ends. */

/* Fills in one more offset than there are parts: where each starts, and where the last ends. */
void pack_index(const warren_message *pack, uint32_t *offsets);

/* Stores `count` new, sealed messages. One that cannot be decoded has a fault, and its bytes for a
 * body. False without memory, with none stored. */
bool pack_read(const warren_message *pack, uint32_t offset, size_t count, warren_message **parts);

/* New and unsealed: a pack of the parts for which `is_chosen` is true. */
warren_message *pack_select(const warren_message *pack, const uint32_t *offsets, size_t count,
                            bool (*is_chosen)(const void *state, size_t index), const void *state);

#endif
