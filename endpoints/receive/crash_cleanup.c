/* Deletes crash marks after their message's isolation: see crash_cleanup.h. */
#include "endpoints/receive/crash_cleanup.h"

#include "endpoints/receive/crash_mark.h"
#include "endpoints/receive/listener.h"

struct message_marks {
    char digest[DIGEST_TEXT_SIZE];
    uint32_t slots;
    const struct delivery *delivery; /* NULL once it is released. */
    bool awaits_pack;
    uint64_t tag;
    SLIST_ENTRY(message_marks) link;
};

void crash_cleanup_add(struct crash_cleanup *cleanup, const struct delivery *delivery,
                       const char digest[DIGEST_TEXT_SIZE], uint32_t slots, bool awaits_pack) {
    struct message_marks *marks = slots ? malloc(sizeof *marks) : NULL;
    if (!marks)
        return;
    *marks = (struct message_marks){
        .slots = slots,
        .delivery = delivery,
        .awaits_pack = awaits_pack,
        .tag = delivery->receipt.tag,
    };
    memcpy(marks->digest, digest, DIGEST_TEXT_SIZE);
    SLIST_INSERT_HEAD(cleanup, marks, link);
}

static bool is_held(const struct message_marks *marks, const struct consumer *consumer) {
    return marks->delivery ||
           (marks->awaits_pack && unpacker_holds(&consumer->unpacker, marks->tag));
}

void crash_cleanup_note_release(struct crash_cleanup *cleanup, const struct delivery *delivery,
                                bool comes_again) {
    const warren_listener *listener = delivery->listener;
    for (struct message_marks **link = &SLIST_FIRST(cleanup), *marks = NULL; (marks = *link);) {
        if (marks->delivery == delivery)
            marks->delivery = NULL;
        if (is_held(marks, &listener->consumer) ||
            (comes_again && marks->tag != delivery->receipt.tag)) {
            link = &SLIST_NEXT(marks, link);
            continue;
        }
        *link = SLIST_NEXT(marks, link);
        if (!comes_again)
            crash_marks_delete(listener->node, marks->digest, marks->slots);
        free(marks);
    }
}

void crash_cleanup_clear(struct crash_cleanup *cleanup) {
    for (struct message_marks *marks = NULL; (marks = SLIST_FIRST(cleanup));) {
        SLIST_REMOVE_HEAD(cleanup, link);
        free(marks);
    }
}
