/*
 * A link is a connected socket, plain or TLS, with its buffers. It reads in large blocks and writes
 * once per turn of the loop. The loop's thread owns it.
 */
#ifndef TRANSPORT_AMQP_LINK_H
#define TRANSPORT_AMQP_LINK_H

#include "core/loop.h"
#include "transport/address.h"
#include "transport/amqp/frame.h"
#include "transport/tls_stream.h"

#include <sys/uio.h>

struct link;

/* A handler may stop the link, but not destroy it. */
struct link_events {
    /* The handler advances `input` past what it used. The rest is offered again with more data. */
    void (*on_input)(struct link *link, struct cursor *input);
    void (*on_drained)(struct link *link);
    void (*on_broken)(struct link *link, const warren_error *error);
};

struct link {
    struct loop *loop;
    const struct link_events *events;
    struct output output;
    struct deferred_call write;
    bool congested;
    uint8_t *input;
    size_t input_size;
    size_t input_capacity;
    struct iovec direct;        /* What link_read_into has yet to fill. */
    struct socket_watch socket; /* Its descriptor is -1 before link_start and after link_stop. */
    struct tls_stream tls;      /* Zero for a plain link. */
};

/* Returns false if out of memory. Call link_destroy in either case. */
bool link_init(struct link *link, struct loop *loop, const struct link_events *events);
void link_destroy(struct link *link);

/* Takes ownership of `socket`. `tls` is NULL for a plain link. Returns false if out of memory. */
bool link_start(struct link *link, int socket, const struct address *address,
                struct ssl_ctx_st *tls);

/* Writes as much pending output as the socket accepts, and closes it. No event follows. */
void link_stop(struct link *link);

/*
 * For on_input on a plain link, once it has used all the input: the next `size` bytes go straight
 * to `at`, which must stay valid until they have come or the link stops. on_input gets what
 * follows.
 */
static inline void link_read_into(struct link *link, void *at, size_t size) {
    link->direct = (struct iovec){at, size};
}

/* Schedules a write of the output for the end of this turn of the loop. */
static inline void link_send(struct link *link) {
    if (!link->write.list)
        loop_defer_write(link->loop, &link->write);
}

/* Whether too much output is pending. Once true, it stays true until on_drained. */
bool link_is_congested(struct link *link);

#endif
