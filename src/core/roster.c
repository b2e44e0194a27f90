/* The handles that were opened on a node or a process. Any thread, under the roster's lock. */
#include "core/roster.h"

#include <stddef.h>

void roster_init(struct roster *roster) {
    *roster = (struct roster){.pins = {1}};
    pthread_mutex_init(&roster->lock, NULL);
    TAILQ_INIT(&roster->members);
}

void roster_destroy(struct roster *roster) {
    pthread_mutex_destroy(&roster->lock);
}

bool roster_join(struct roster *roster, struct member *member) {
    pthread_mutex_lock(&roster->lock);
    const bool joined = !roster->sealed;
    if (joined)
        TAILQ_INSERT_TAIL(&roster->members, member, link);
    if (joined && member->start)
        member->start(member);
    pthread_mutex_unlock(&roster->lock);
    return joined;
}

bool roster_leave(struct roster *roster, struct member *member) {
    pthread_mutex_lock(&roster->lock);
    const bool left = !roster->closing;
    if (left)
        TAILQ_REMOVE(&roster->members, member, link);
    pthread_mutex_unlock(&roster->lock);
    return left;
}

instant close_deadline(enum close_step step, instant start, unsigned timeout_ms) {
    enum { WHOLE = 100 };
    static const int64_t percent[] = {
        [CLOSE_STOP] = 0,    [CLOSE_DRAIN] = 80, [CLOSE_FLUSH] = 88,
        [CLOSE_FINISH] = 92, [CLOSE_QUIT] = 96,  [CLOSE_FREE] = WHOLE,
    };
    return clock_add_ms(start, timeout_ms * percent[step] / WHOLE);
}

static void take_step(struct member *member, enum close_step step, instant deadline) {
    const unsigned bit = 1U << step;
    if (step <= CLOSE_DRAIN || member->repeats_steps ||
        !(atomic_fetch_or(&member->steps_taken, bit) & bit))
        member->close(member, step, deadline);
}

/* It stays on the roster to the end, so that an owner who closes meanwhile waits for it too. */
void roster_close_member(struct roster *roster, struct member *member, unsigned timeout_ms) {
    /* A callback that runs during the close may ask for it again. */
    if (atomic_exchange(&member->is_closing, true))
        return;
    const instant start = clock_now();
    for (enum close_step step = CLOSE_STOP; step < CLOSE_FREE; step++)
        take_step(member, step, close_deadline(step, start, timeout_ms));
    if (roster_leave(roster, member))
        member->close(member, CLOSE_FREE, 0);
}

/* Members may still join meanwhile, but none leaves. */
static void tell_all(struct roster *roster, enum close_step step, instant deadline) {
    pthread_mutex_lock(&roster->lock);
    roster->closing = true;
    struct member *member = NULL;
    TAILQ_FOREACH(member, &roster->members, link) {
        pthread_mutex_unlock(&roster->lock);
        if (step == CLOSE_DRAIN || step == CLOSE_FLUSH)
            member->close(member, CLOSE_STOP, deadline); /* It may have joined late. */
        take_step(member, step, deadline);
        pthread_mutex_lock(&roster->lock);
    }
    pthread_mutex_unlock(&roster->lock);
}

void roster_step(struct roster *roster, enum close_step step, instant deadline) {
    if (step == CLOSE_FLUSH) {
        pthread_mutex_lock(&roster->lock);
        roster->sealed = true;
        pthread_mutex_unlock(&roster->lock);
    }
    tell_all(roster, step, deadline);
}

void roster_pin(struct roster *roster) {
    refcount_add(&roster->pins);
}

bool roster_unpin(struct roster *roster) {
    if (!refcount_drop(&roster->pins))
        return false;
    for (struct member *member = TAILQ_FIRST(&roster->members); member;) {
        struct member *next = TAILQ_NEXT(member, link);
        member->close(member, CLOSE_FREE, 0);
        member = next;
    }
    return true;
}
