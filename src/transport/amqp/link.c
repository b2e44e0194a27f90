/* The buffers and events of a connected socket. The loop's thread owns them. */
#include "transport/amqp/link.h"

#include "core/container.h"
#include "core/error.h"

#include <event2/event.h>
#include <stdlib.h>

enum { USUAL_CAPACITY = 2 * FRAME_MAX, CONGESTED_SIZE = 1 << 20, DRAINED_SIZE = 256 << 10 };

static bool is_running(const struct link *link) {
    return link->carrier.socket >= 0;
}

bool link_is_congested(struct link *link) {
    link->congested = link->congested || output_size(&link->output) >= CONGESTED_SIZE;
    return link->congested;
}

static void break_for_memory(struct link *link) {
    warren_error error;
    error_set(&error, WARREN_UNREACHABLE, "out of memory");
    link->events->on_broken(link, &error);
}

/* Does what a read or a write has left to do. */
static void follow_up(struct link *link, enum transfer transfer, const warren_error *error) {
    if (transfer == TRANSFER_PAUSED || !is_running(link))
        return;
    if (transfer != TRANSFER_AWAITS_ROOM)
        link->events->on_broken(link, error);
    else if (event_add(link->writable, NULL) != 0)
        break_for_memory(link);
}

/* Grows the input while an oversized frame arrives, and shrinks it afterwards. */
static bool fit_input(struct link *link) {
    const size_t needed = link->input_size + CARRIER_LEAST_ROOM;
    size_t capacity = needed <= USUAL_CAPACITY ? USUAL_CAPACITY : link->input_capacity;
    if (needed > capacity)
        capacity *= 2;
    if (capacity == link->input_capacity)
        return true;
    uint8_t *input = realloc(link->input, capacity);
    if (!input)
        return false;
    link->input = input;
    link->input_capacity = capacity;
    return true;
}

static void hand_over(struct link *link, size_t added) {
    struct cursor input = {.at = link->input, .left = link->input_size + added};
    link->events->on_input(link, &input);
    if (input.at != link->input)
        memmove(link->input, input.at, input.left);
    link->input_size = input.left;
    if (is_running(link) && !fit_input(link))
        break_for_memory(link);
}

/* False if there was nothing to read. */
static bool read_input(struct link *link) {
    warren_error error;
    size_t size = 0;
    const enum transfer transfer =
        carrier_read(&link->carrier, link->input + link->input_size,
                     link->input_capacity - link->input_size, &size, &error);
    if (size)
        hand_over(link, size);
    follow_up(link, transfer, &error);
    return size > 0;
}

static void on_readable(evutil_socket_t descriptor, short what, void *argument) {
    struct link *link = argument;
    loop_note_awake(link->loop);
    read_input(link);
    /* A write may have waited for TLS to read. */
    if (link->carrier.tls && output_size(&link->output))
        link_send(link);
}

static void on_writable(evutil_socket_t descriptor, short what, void *argument) {
    struct link *link = argument;
    link_send(link);
    /* And a read for TLS to write. */
    if (link->carrier.tls)
        read_input(link);
}

static void write_output(struct chore *chore) {
    struct link *link = CONTAINER_OF(chore, struct link, write);
    if (!is_running(link))
        return;
    warren_error error;
    const enum transfer transfer =
        carrier_write(&link->carrier, output_collect(&link->output), &error);
    /* The broker may have said why before it hung up. In TLS 1.3 it judges our certificate only
     * after we have begun to write. */
    while (transfer == TRANSFER_CUT && is_running(link) && read_input(link))
        continue;
    follow_up(link, transfer, &error);
    if (link->congested && is_running(link) && output_size(&link->output) <= DRAINED_SIZE) {
        link->congested = false;
        link->events->on_drained(link);
    }
}

bool link_start(struct link *link, int socket, const struct address *address) {
    if (!carrier_open(&link->carrier, socket, address))
        return false;
    link->readable = event_new(link->loop->base, socket, EV_READ | EV_PERSIST, on_readable, link);
    link->writable = event_new(link->loop->base, socket, EV_WRITE, on_writable, link);
    return link->readable && link->writable && event_add(link->readable, NULL) == 0;
}

static void close_socket(struct link *link) {
    chore_cancel(&link->write);
    if (link->readable)
        event_free(link->readable);
    if (link->writable)
        event_free(link->writable);
    link->readable = link->writable = NULL;
    carrier_close(&link->carrier);
}

void link_stop(struct link *link) {
    if (is_running(link))
        carrier_finish(&link->carrier, output_collect(&link->output));
    close_socket(link);
}

bool link_init(struct link *link, struct loop *loop, const struct link_events *events) {
    *link = (struct link){
        .loop = loop, .events = events, .write.run = write_output, .carrier.socket = -1};
    return fit_input(link) && output_init(&link->output);
}

void link_destroy(struct link *link) {
    close_socket(link);
    output_destroy(&link->output);
    free(link->input);
}
