/* The attachments that a program has given to a message or a future. Any thread may add one. */
#include "core/attachment_list.h"

void attachment_list_add(struct attachment_list *list, warren_attachment *attachment) {
    if (!attachment)
        return;
    if (!list) {
        if (attachment->destroy)
            attachment->destroy(attachment);
        return;
    }
    warren_attachment *newest = atomic_load_explicit(&list->newest, memory_order_acquire);
    do
        attachment->next = newest;
    while (!atomic_compare_exchange_weak(&list->newest, &newest, attachment));
}

warren_attachment *attachment_list_find(const struct attachment_list *list, const void *key) {
    warren_attachment *each = atomic_load_explicit(&list->newest, memory_order_acquire);
    while (each && each->key != key)
        each = each->next;
    return each;
}
