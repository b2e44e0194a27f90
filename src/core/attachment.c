/* Creates attachments on first use and destroys them. Safe on any thread. */
#include "core/attachment.h"

struct attachment *attachment_get(struct attachment_slot *slot, pthread_mutex_t *lock,
                                  attachment_maker *make, void *owner, warren_error *error) {
    struct attachment *attachment = attachment_peek(slot);
    if (attachment)
        return attachment;
    pthread_mutex_lock(lock);
    attachment = attachment_peek(slot);
    if (!attachment) {
        attachment = make(owner, error);
        atomic_store_explicit(&slot->attachment, attachment, memory_order_release);
    }
    pthread_mutex_unlock(lock);
    return attachment;
}

void attachments_destroy(struct attachment_slot *slots, size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct attachment *attachment = attachment_peek(&slots[i]);
        if (attachment && attachment->destroy)
            attachment->destroy(attachment);
    }
}
