/* State that a higher layer keeps on a node or a process, made when it is first needed and
 * destroyed with its owner. Any thread. */
#ifndef CORE_ATTACHMENT_H
#define CORE_ATTACHMENT_H

#include <pthread.h>
#include <stdatomic.h>
#include <warren/error.h>

/* Embedded in that state. */
struct attachment {
    void (*destroy)(struct attachment *attachment);
};

/* Starts as zeros. */
struct attachment_slot {
    _Atomic(struct attachment *) attachment;
};

typedef struct attachment *attachment_maker(void *owner, warren_error *error);

/* NULL if it has not been made. */
static inline struct attachment *attachment_peek(const struct attachment_slot *slot) {
    return atomic_load_explicit(&slot->attachment, memory_order_acquire);
}

/* Calls `make`, with `lock` held, if the slot is empty. */
struct attachment *attachment_get(struct attachment_slot *slot, pthread_mutex_t *lock,
                                  attachment_maker *make, void *owner, warren_error *error);

void attachments_destroy(struct attachment_slot *slots, size_t count);

#endif
