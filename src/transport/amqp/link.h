/* A connected socket, plain or with TLS: big reads, and one write for each turn of the loop.
 * The loop's thread owns it. */
#ifndef TRANSPORT_AMQP_LINK_H
#define TRANSPORT_AMQP_LINK_H

#include "core/loop.h"
#include "transport/amqp/carrier.h"
#include "transport/amqp/frame.h"

struct link;

/* A handler may stop the link, but not destroy it. */
struct link_events {
    /* Moves `input` past what it has used. The rest comes again. */
    void (*on_input)(struct link *link, struct cursor *input);
    void (*on_drained)(struct link *link);
    void (*on_broken)(struct link *link, const warren_error *error);
};

struct link {
    struct loop *loop;
    const struct link_events *events;
    struct output output;
    struct chore write;
    bool congested;
    uint8_t *input;
    size_t input_size;
    size_t input_capacity;
    struct carrier carrier; /* Open while the link runs. */
    struct event *readable;
    struct event *writable;
};

/* False without memory. Destroy it either way. */
bool link_init(struct link *link, struct loop *loop, const struct link_events *events);
void link_destroy(struct link *link);

/* Takes `socket`. False without memory. */
bool link_start(struct link *link, int socket, const struct address *address);

/* Writes what the socket takes at once, and closes it. No event follows. */
void link_stop(struct link *link);

/* Has the output written at the end of this turn. */
static inline void link_send(struct link *link) {
    if (!link->write.list)
        loop_defer_write(link->loop, &link->write);
}

/* Once this is true, it stays so until on_drained. */
bool link_is_congested(struct link *link);

#endif
