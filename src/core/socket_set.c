/*
 * Two epoll descriptors that watch the same sockets with EPOLLEXCLUSIVE. Linux offers an event to
 * such descriptors in the order of their registration, and stops at the first on which a thread
 * sleeps. A kernel that does otherwise only wakes the I/O thread more often.
 */
#include "core/socket_set.h"

#include "core/error.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { INTERRUPT_ID = 0 };

static bool add(int epoll, int descriptor, uint32_t events, uint64_t id) {
    return epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor,
                     &(struct epoll_event){.events = events, .data.u64 = id}) == 0;
}

bool socket_set_init(struct socket_set *set, warren_error *error) {
    *set = (struct socket_set){.primary = -1, .fallback = -1, .interrupt = -1};
    return ((set->primary = epoll_create1(EPOLL_CLOEXEC)) >= 0 &&
            (set->fallback = epoll_create1(EPOLL_CLOEXEC)) >= 0 &&
            (set->interrupt = eventfd(0, EFD_CLOEXEC)) >= 0 &&
            add(set->primary, set->interrupt, EPOLLIN, INTERRUPT_ID)) ||
           error_system(error, errno, "make an event loop");
}

void socket_set_destroy(struct socket_set *set) {
    if (set->primary >= 0)
        close(set->primary);
    if (set->fallback >= 0)
        close(set->fallback);
    if (set->interrupt >= 0)
        close(set->interrupt);
}

void socket_set_remove(struct socket_set *set, struct socket_watch *watch) {
    if (!socket_is_watched(watch))
        return;
    epoll_ctl(set->primary, EPOLL_CTL_DEL, watch->descriptor, NULL);
    epoll_ctl(set->fallback, EPOLL_CTL_DEL, watch->descriptor, NULL);
    LIST_REMOVE(watch, link);
    set->count--;
    watch->events = 0;
}

bool socket_set_watch(struct socket_set *set, struct socket_watch *watch, uint32_t events) {
    if (events == watch->events)
        return true;
    if (!socket_is_watched(watch))
        watch->id = ++set->last_id;
    socket_set_remove(set, watch); /* An exclusive registration cannot be modified. */
    LIST_INSERT_HEAD(&set->watches, watch, link);
    set->count++;
    watch->events = events;
    if (add(set->primary, watch->descriptor, events | EPOLLEXCLUSIVE, watch->id) &&
        add(set->fallback, watch->descriptor, events | EPOLLEXCLUSIVE, watch->id))
        return true;
    socket_set_remove(set, watch);
    return false;
}

bool socket_set_wait(const struct socket_set *set, int timeout_ms, struct socket_events *events) {
    events->count = epoll_wait(set->primary, events->items, MOST_SOCKET_EVENTS, timeout_ms);
    return events->count > 1 || (events->count == 1 && events->items[0].data.u64 != INTERRUPT_ID);
}

void socket_set_dispatch(struct socket_set *set, const struct socket_events *events) {
    for (int i = 0; i < events->count; i++) {
        struct socket_watch *watch = LIST_FIRST(&set->watches);
        while (watch && watch->id != events->items[i].data.u64)
            watch = LIST_NEXT(watch, link);
        if (watch)
            watch->ready(watch, events->items[i].events);
    }
}

bool socket_set_poll(struct socket_set *set) {
    struct socket_events events;
    if (!set->count || !socket_set_wait(set, 0, &events))
        return false;
    socket_set_dispatch(set, &events);
    return true;
}
