/* A handler's verdict or reply that waits for the end of its transaction. It belongs to the thread
 * that runs the handler. */
#ifndef ENDPOINTS_RECEIVE_WITHHELD_VERDICT_H
#define ENDPOINTS_RECEIVE_WITHHELD_VERDICT_H

#include "endpoints/receive/delivery.h"

struct withheld_verdict {
    bool is_given;
    enum verdict verdict;
    warren_message *answer; /* To a request, or NULL. */
    char *reason;           /* Or NULL. */
    bool awaits_storing;    /* It is a refusal whose handler's transaction has been rolled back. */
};

/* In place of settling a delivery whose `withheld` is set. Takes `answer`. It and `reason` may be
 * NULL. Returns false if there was a verdict already. */
bool verdict_withhold(struct delivery *delivery, enum verdict verdict, warren_message *answer,
                      const char *reason);

void withheld_verdict_clear(struct withheld_verdict *withheld);

/* Whether it is settled, or will be when its transaction ends. */
static inline bool delivery_has_verdict(const struct delivery *delivery) {
    return delivery->is_settled || (delivery->withheld && delivery->withheld->is_given);
}

#endif
