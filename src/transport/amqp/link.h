/* A connected socket, plain or with TLS: big reads, and one write for each turn of the loop.
 * The loop's thread owns it. */
#ifndef TRANSPORT_AMQP_LINK_H
#define TRANSPORT_AMQP_LINK_H

#include "core/loop.h"
#include "transport/address.h"
#include "transport/amqp/frame.h"

struct link;

/* A handler may stop the link, but not destroy it. */
struct link_events {
    /* Moves `input` past what it has used. The rest comes again. */
    void (*on_input)(struct link *link, struct cursor *input);
    void (*on_drained)(struct link *link);
    void (*on_broken)(struct link *link, const warren_error *error);
    /* Ends a link_stop, maybe inside it. */
    void (*on_stopped)(struct link *link);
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
    int socket;             /* -1 unless the link runs. */
    struct event *readable; /* These two for a plain link, */
    struct event *writable;
    struct bufferevent *tls; /* or this one. */
    bool handshaking;
    bool tls_failed;
    struct timer linger; /* Bounds the last write through TLS. */
};

/* False without memory. Destroy it either way. */
bool link_init(struct link *link, struct loop *loop, const struct link_events *events);
void link_destroy(struct link *link);

/* Takes `socket`. False without memory. */
bool link_start(struct link *link, int socket, const struct address *address);

/* Once. Writes what the socket takes, at once or through TLS within a moment, and closes it. No
 * event but on_stopped follows. */
void link_stop(struct link *link);

/* Has the output written at the end of this turn. */
static inline void link_send(struct link *link) {
    if (!link->write.list)
        loop_defer_write(link->loop, &link->write);
}

/* Once this is true, it stays so until on_drained. */
bool link_is_congested(struct link *link);

#endif
