/* uthash, set up so that running out of memory is an error rather than an exit. */
#ifndef CORE_HASH_H
#define CORE_HASH_H

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

/* Whether the preceding HASH_ADD succeeded. The item's UT_hash_handle must be named hh. */
#define HASH_WAS_ADDED(item) ((item)->hh.tbl != NULL)

#endif
