/* Gives jansson an allocator whose blocks free() does not accept, as a program may. */
#ifndef SUPPORT_JSON_ALLOCATOR_H
#define SUPPORT_JSON_ALLOCATOR_H

#include <jansson.h>
#include <stddef.h>
#include <stdlib.h>

static inline void *allocate_shifted(size_t size) {
    max_align_t *block = calloc(1, sizeof *block + size);
    return block ? block + 1 : NULL;
}

static inline void free_shifted(void *memory) {
    if (memory)
        free((max_align_t *)memory - 1);
}

/* Before the test's first use of jansson. */
static inline void use_own_json_allocator(void) {
    json_set_alloc_funcs(allocate_shifted, free_shifted);
}

#endif
