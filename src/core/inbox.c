/* The queue through which threads hand work to one reader, who owns all of it but `posted`.
 *
 * Whoever replaces the SLEEPING mark wakes the reader exactly once, and the reader always waits
 * for that wakeup.
 * So no poster is still touching the inbox by the time that its work can free it. */
#include "core/inbox.h"

#include "core/error.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

static struct work marks[2];
#define SLEEPING (&marks[0])
#define CLOSED (&marks[1])

static _Thread_local bool batches_wakeups;
static _Thread_local struct inbox *to_wake;

void inbox_init(struct inbox *inbox) {
    *inbox = (struct inbox){.descriptor = -1};
    sem_init(&inbox->wakeup, 0, 0);
}

void inbox_destroy(struct inbox *inbox) {
    if (inbox->descriptor >= 0)
        close(inbox->descriptor);
    sem_destroy(&inbox->wakeup);
}

bool inbox_use_descriptor(struct inbox *inbox, warren_error *error) {
    if (inbox->descriptor < 0)
        inbox->descriptor = eventfd(0, EFD_CLOEXEC);
    return inbox->descriptor >= 0 || error_system(error, errno, "make an event descriptor");
}

static void wake(struct inbox *inbox) {
    if (inbox->descriptor >= 0)
        eventfd_write(inbox->descriptor, 1);
    else
        sem_post(&inbox->wakeup);
}

static void consume_wakeup(struct inbox *inbox) {
    eventfd_t wakeups = 0;
    int result = 0;
    do {
        result = inbox->descriptor >= 0 ? eventfd_read(inbox->descriptor, &wakeups)
                                        : sem_wait(&inbox->wakeup);
    } while (result != 0 && errno == EINTR);
}

bool inbox_post(struct inbox *inbox, struct work *work) {
    struct work *newest = atomic_load_explicit(&inbox->posted, memory_order_acquire);
    do {
        if (newest == CLOSED)
            return false;
        work->next = newest == SLEEPING ? NULL : newest;
    } while (!atomic_compare_exchange_weak(&inbox->posted, &newest, work));
    if (newest == SLEEPING && batches_wakeups) {
        inbox->next_to_wake = to_wake;
        to_wake = inbox;
    } else if (newest == SLEEPING) {
        wake(inbox);
    }
    return true;
}

bool inbox_has_posts(const struct inbox *inbox) {
    const struct work *newest = atomic_load_explicit(&inbox->posted, memory_order_relaxed);
    return newest && newest != SLEEPING && newest != CLOSED;
}

void inbox_batch_wakeups(void) {
    batches_wakeups = true;
}

void inbox_flush_wakeups(void) {
    while (to_wake) {
        struct inbox *inbox = to_wake;
        to_wake = inbox->next_to_wake;
        wake(inbox);
    }
}

/* Each step waits for memory that another core wrote, so its neighbours are fetched meanwhile. */
static struct work *reversed(struct work *newest) {
    enum { LINE = 64 };
    struct work *oldest = NULL;
    while (newest) {
        __builtin_prefetch((char *)newest - LINE, 1);
        __builtin_prefetch((char *)newest + LINE, 1);
        struct work *next = newest->next;
        newest->next = oldest;
        oldest = newest;
        newest = next;
    }
    return oldest;
}

bool inbox_collect(struct inbox *inbox) {
    if (!inbox->collected && atomic_load_explicit(&inbox->posted, memory_order_relaxed))
        inbox->collected = reversed(atomic_exchange(&inbox->posted, NULL));
    return inbox->collected != NULL;
}

bool inbox_run_next(struct inbox *inbox) {
    struct work *work = inbox->collected;
    if (!work)
        return false;
    inbox->collected = work->next;
    work->run(work);
    return true;
}

void inbox_close(struct inbox *inbox) {
    inbox_wake_up(inbox);
    struct work *rest = atomic_exchange(&inbox->posted, CLOSED);
    while (inbox_run_next(inbox))
        continue;
    inbox->collected = rest == CLOSED ? NULL : reversed(rest);
    while (inbox_run_next(inbox))
        continue;
}

bool inbox_sleep(struct inbox *inbox) {
    struct work *empty = NULL;
    inbox->is_sleeping =
        !inbox->collected && atomic_compare_exchange_strong(&inbox->posted, &empty, SLEEPING);
    return inbox->is_sleeping;
}

void inbox_sleep_or_wake(struct inbox *inbox) {
    if (inbox_sleep(inbox))
        return;
    inbox->is_sleeping = true;
    wake(inbox);
}

void inbox_wake_up(struct inbox *inbox) {
    inbox_flush_wakeups(); /* One may be for this thread, or for a thread that will wake it. */
    struct work *sleeping = SLEEPING;
    if (inbox->is_sleeping && !atomic_compare_exchange_strong(&inbox->posted, &sleeping, NULL))
        consume_wakeup(inbox);
    inbox->is_sleeping = false;
}

void inbox_wait(struct inbox *inbox, instant deadline) {
    if (!inbox_sleep(inbox))
        return;
    const struct timespec until = clock_timespec(deadline);
    if (inbox->descriptor >= 0) {
        const int64_t ms = clock_ms_until(deadline);
        poll(&(struct pollfd){.fd = inbox->descriptor, .events = POLLIN}, 1,
             ms > INT32_MAX ? -1 : (int)ms);
    } else if ((deadline == NEVER ? sem_wait(&inbox->wakeup)
                                  : sem_clockwait(&inbox->wakeup, CLOCK_MONOTONIC, &until)) == 0) {
        inbox->is_sleeping = false;
    }
    inbox_wake_up(inbox);
}
