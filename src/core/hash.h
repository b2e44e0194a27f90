/* Hashing, and uthash, set up so that running out of memory is an error rather than an exit. */
#ifndef CORE_HASH_H
#define CORE_HASH_H

#define HASH_NONFATAL_OOM 1
#include <stdint.h>
#include <uthash.h>

/* Whether the preceding HASH_ADD succeeded. The item's UT_hash_handle must be named hh. */
#define HASH_WAS_ADDED(item) ((item)->hh.tbl != NULL)

#define HASH_OF_NOTHING UINT64_C(0xcbf29ce484222325)

/* FNV-1a, which is the same in every program. Start with HASH_OF_NOTHING. */
static inline uint64_t hash_bytes(uint64_t hash, const char *data, size_t size) {
    static const uint64_t prime = 0x100000001b3;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ (unsigned char)data[i]) * prime;
    return hash;
}

#endif
