/* Decides when a queue's count of consumers proves that all of its workers are blocked. Any thread.
 */
#include "endpoints/rpc/server/deadlock_count.h"

#include "channel/fatal_declarations.h"

enum {
    AGREEING_COUNTS = 6,
    /* With a backlog, the next request deadlocks too. So a number of consumers that has been
     * confirmed holds for this long, or the backlog would time out before it got its 508s. */
    CONFIRMED_MS = 1000,
};

bool deadlock_count_confirms(struct deadlock_count *count, unsigned consumers,
                             warren_process *process) {
    const uint64_t finding = (uint64_t)command_digest_of(&count->command) + consumers;
    if (++count->agreeing == AGREEING_COUNTS) {
        process->confirmed_count = finding;
        process->confirmed_count_until = clock_after_ms(CONFIRMED_MS);
        return true;
    }
    return (clock_now() < process->confirmed_count_until && process->confirmed_count == finding) ||
           clock_after_ms(2 * (int64_t)RECOUNT_PAUSE_MS) >= count->deadline;
}
