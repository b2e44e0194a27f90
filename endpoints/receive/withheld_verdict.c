/* Keeps a verdict back until its transaction ends. See the header for the thread. */
#include "endpoints/receive/withheld_verdict.h"

#include "core/error.h"
#include "endpoints/receive/settlement.h"

#include <string.h>

bool verdict_withhold(struct delivery *delivery, enum verdict verdict, warren_message *answer,
                      const char *reason) {
    struct withheld_verdict *withheld = delivery->withheld;
    /* Its transaction was rolled back when the handler returned, so it must not pass for done. */
    if (delivery->is_deferred) {
        warren_message_release(answer);
        settle_as_dead(delivery, CODE_INTERNAL, "deferred_in_transaction",
                       "a transactional handler cannot defer its message");
        return true;
    }
    if (withheld->is_given) {
        warren_message_release(answer);
        return false;
    }
    *withheld = (struct withheld_verdict){true, verdict, answer, reason ? strdup(reason) : NULL};
    return true;
}

void withheld_verdict_clear(struct withheld_verdict *withheld) {
    warren_message_release(withheld->answer);
    free(withheld->reason);
    *withheld = (struct withheld_verdict){0};
}
