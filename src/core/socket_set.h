/*
 * The sockets of a loop. When one turns ready, the kernel wakes the thread that sleeps in
 * socket_set_wait, and wakes the I/O thread only if there is none. So a thread can stop polling
 * and run user code without telling anyone. The loop's lock guards the set.
 */
#ifndef CORE_SOCKET_SET_H
#define CORE_SOCKET_SET_H

#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <warren/error.h>

/* Zero it and fill in the first two fields. */
struct socket_watch {
    int descriptor;
    /* `events` are epoll's. Another thread may have used up what made the socket ready. */
    void (*ready)(struct socket_watch *watch, uint32_t events);
    uint32_t events; /* What it waits for, or 0 while it is in no set. */
    uint64_t id;
    LIST_ENTRY(socket_watch) link;
};

struct socket_set {
    int primary;   /* An epoll descriptor with the sockets and `interrupt`. */
    int fallback;  /* One with the sockets again, for the I/O thread to watch. */
    int interrupt; /* An eventfd that ends socket_set_wait. Its user reads it. */
    atomic_uint count;
    uint64_t last_id;
    LIST_HEAD(, socket_watch) watches;
};

/* A node has up to three connections, so this is room for all their sockets and `interrupt`. */
enum { MOST_SOCKET_EVENTS = 8 };

struct socket_events {
    int count;
    struct epoll_event items[MOST_SOCKET_EVENTS];
};

/* Destroy it after a failure too. */
bool socket_set_init(struct socket_set *set, warren_error *error);
void socket_set_destroy(struct socket_set *set);

/* Adds the socket, or changes what it waits for. After a failure it is not in the set. */
bool socket_set_watch(struct socket_set *set, struct socket_watch *watch, uint32_t events);

/* Call it before closing the socket. Does nothing if that is not in the set. */
void socket_set_remove(struct socket_set *set, struct socket_watch *watch);

static inline bool socket_is_watched(const struct socket_watch *watch) {
    return watch->events != 0;
}

/*
 * Needs no lock. Waits up to `timeout_ms`, or with -1 for ever, and returns whether a socket is
 * ready. The I/O thread may not have been told of that. So a thread that has slept here must go on
 * until this returns false, or else have the I/O thread poll.
 */
bool socket_set_wait(const struct socket_set *set, int timeout_ms, struct socket_events *events);

/* Calls `ready` for those sockets of `events` that are still in the set. */
void socket_set_dispatch(struct socket_set *set, const struct socket_events *events);

/* Does both, without sleeping. Returns whether a socket was ready. */
bool socket_set_poll(struct socket_set *set);

#endif
