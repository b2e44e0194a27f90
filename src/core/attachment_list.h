/* The attachments that a program has given to a message or a future. Any thread may add one. */
#ifndef CORE_ATTACHMENT_LIST_H
#define CORE_ATTACHMENT_LIST_H

#include <stdatomic.h>
#include <warren/attachment.h>

/* Initialise it to zero. */
struct attachment_list {
    _Atomic(warren_attachment *) newest;
};

/* Takes `attachment`, which may be NULL. If `list` is NULL, it is destroyed at once. */
void attachment_list_add(struct attachment_list *list, warren_attachment *attachment);

warren_attachment *attachment_list_find(const struct attachment_list *list, const void *key);

static inline bool attachment_list_is_empty(const struct attachment_list *list) {
    return !atomic_load_explicit(&list->newest, memory_order_relaxed);
}

/* Only for the thread that has the owner to itself. */
static inline void attachment_list_clear(struct attachment_list *list) {
    for (warren_attachment *first = NULL;
         (first = atomic_load_explicit(&list->newest, memory_order_relaxed));) {
        atomic_store_explicit(&list->newest, first->next, memory_order_relaxed);
        if (first->destroy)
            first->destroy(first);
    }
}

#endif
