/*
 * Reads and writes a connected socket, plain or TLS. The loop's thread owns it.
 *
 * It uses no bufferevent. That reads only 4 KiB per call, delays each write until the next turn,
 * and may raise SIGPIPE on a program's thread that has borrowed the loop.
 */
#include "transport/amqp/link.h"

#include "core/container.h"
#include "core/error.h"

#include <errno.h>
#include <event2/buffer.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    USUAL_CAPACITY = 2 * FRAME_MAX,
    CONGESTED_SIZE = 1 << 20,
    DRAINED_SIZE = 256 << 10,
    /* Large bodies come in runs. So after one, it reads only enough for the next one's headers. */
    AFTER_DIRECT_SIZE = 2 << 10,
    MOST_READS = 8,    /* In one turn. */
    MOST_CHUNKS = 128, /* In one write. */
};

static bool is_open(const struct link *link) {
    return link->socket.descriptor >= 0;
}

static size_t backlog(const struct link *link) {
    return output_size(&link->output) +
           (link->tls.session ? evbuffer_get_length(link->tls.encrypted) : 0);
}

bool link_is_congested(struct link *link) {
    link->congested = link->congested || backlog(link) >= CONGESTED_SIZE;
    return link->congested;
}

static void check_drained(struct link *link) {
    if (link->congested && backlog(link) <= DRAINED_SIZE) {
        link->congested = false;
        link->events->on_drained(link);
    }
}

/* `failure` is an errno value, or 0 for the end of the stream. */
static void report_broken(struct link *link, int failure) {
    warren_error error;
    if (failure)
        error_from_errno(&error, WARREN_UNREACHABLE, failure);
    else
        error_set(&error, WARREN_UNREACHABLE, "the other side closed the socket");
    link->events->on_broken(link, &error);
}

/* Grows the input buffer while an oversized frame arrives, and shrinks it afterwards. */
static bool resize_input(struct link *link) {
    size_t capacity = link->input_size < USUAL_CAPACITY ? USUAL_CAPACITY : link->input_capacity;
    if (link->input_size == capacity)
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

static void deliver_input(struct link *link, size_t added) {
    struct cursor input = {.at = link->input, .left = link->input_size + added};
    link->events->on_input(link, &input);
    if (input.at != link->input)
        memmove(link->input, input.at, input.left);
    link->input_size = input.left;
    if (is_open(link) && !resize_input(link))
        report_broken(link, ENOMEM);
}

/* The `size` bytes after the input are TLS records. */
static void decrypt_input(struct link *link, size_t size) {
    warren_error error;
    bool is_sound = tls_stream_receive(&link->tls, link->input + link->input_size, size, &error);
    while (is_sound && size && is_open(link)) {
        size = link->input_capacity - link->input_size;
        is_sound = tls_stream_read(&link->tls, link->input + link->input_size, &size, &error);
        if (is_sound && size)
            deliver_input(link, size);
    }
    if (!is_open(link))
        return;
    if (is_sound)
        link_send(link); /* TLS may have an answer, or may have finished its handshake. */
    else
        link->events->on_broken(link, &error);
}

enum read_result { READ_NOTHING, READ_ALL, READ_PART };

static enum read_result read_input(struct link *link) {
    const size_t room =
        link->direct.iov_len ? AFTER_DIRECT_SIZE : link->input_capacity - link->input_size;
    struct iovec buffers[] = {link->direct, {link->input + link->input_size, room}};
    const ssize_t result =
        recvmsg(link->socket.descriptor,
                &(struct msghdr){.msg_iov = buffers, .msg_iovlen = LENGTH_OF(buffers)}, 0);
    if (result <= 0) {
        if (result == 0 || (errno != EAGAIN && errno != EINTR))
            report_broken(link, result == 0 ? 0 : errno);
        return READ_NOTHING;
    }
    const size_t direct =
        (size_t)result < link->direct.iov_len ? (size_t)result : link->direct.iov_len;
    const size_t size = (size_t)result - direct;
    if (direct)
        link_read_into(link, (char *)link->direct.iov_base + direct, link->direct.iov_len - direct);
    if (link->tls.session)
        decrypt_input(link, size);
    else
        deliver_input(link, size);
    return size == room && link->direct.iov_len ? READ_PART : READ_ALL;
}

static void on_ready(struct socket_watch *socket, uint32_t events) {
    struct link *link = CONTAINER_OF(socket, struct link, socket);
    if (events & EPOLLOUT)
        link_send(link);
    for (unsigned reads = 0; events != EPOLLOUT && reads < MOST_READS && is_open(link); reads++)
        if (read_input(link) != READ_PART)
            return;
}

/* Returns 0 if all was written, or else an errno value, which is EAGAIN if the rest must wait. */
static int write_buffer(int descriptor, struct evbuffer *buffer) {
    if (evbuffer_get_length(buffer) == 0)
        return 0;
    struct iovec chunks[MOST_CHUNKS];
    const int count = evbuffer_peek(buffer, -1, NULL, chunks, MOST_CHUNKS);
    const struct msghdr data = {.msg_iov = chunks,
                                .msg_iovlen = (size_t)(count < MOST_CHUNKS ? count : MOST_CHUNKS)};
    const ssize_t size = sendmsg(descriptor, &data, MSG_NOSIGNAL);
    if (size < 0)
        return errno == EINTR ? EAGAIN : errno;
    evbuffer_drain(buffer, (size_t)size);
    return evbuffer_get_length(buffer) ? EAGAIN : 0;
}

static void on_write_failed(struct link *link, int failure) {
    /* Read what is left: the broker may have sent a reason before it closed the socket. In TLS 1.3
     * that is also how it refuses our certificate, after our side of the handshake is done. */
    while (is_open(link) && read_input(link) != READ_NOTHING)
        continue;
    if (is_open(link))
        report_broken(link, failure);
}

static void write_output(struct deferred_call *deferred) {
    struct link *link = CONTAINER_OF(deferred, struct link, write);
    if (!is_open(link))
        return;
    struct evbuffer *output = output_collect(&link->output);
    warren_error error;
    if (link->tls.session && !tls_stream_encrypt(&link->tls, output, DRAINED_SIZE, &error)) {
        link->events->on_broken(link, &error);
        return;
    }
    const int failure =
        write_buffer(link->socket.descriptor, link->tls.session ? link->tls.encrypted : output);
    const bool has_more =
        failure || (evbuffer_get_length(output) && !tls_stream_is_handshaking(&link->tls));
    if (failure && failure != EAGAIN)
        on_write_failed(link, failure);
    else if (!socket_set_watch(&link->loop->sockets, &link->socket,
                               has_more ? EPOLLIN | EPOLLOUT : EPOLLIN))
        report_broken(link, ENOMEM);
    else
        check_drained(link);
}

bool link_start(struct link *link, int socket, const struct address *address,
                struct ssl_ctx_st *tls) {
    link->socket.descriptor = socket;
    return (!tls || tls_stream_open(&link->tls, tls, address->tls_name, !address->omits_sni)) &&
           socket_set_watch(&link->loop->sockets, &link->socket, EPOLLIN);
}

static void close_socket(struct link *link) {
    deferred_cancel(&link->write);
    socket_set_remove(&link->loop->sockets, &link->socket);
    if (is_open(link))
        close(link->socket.descriptor);
    link->socket.descriptor = -1;
}

void link_stop(struct link *link) {
    if (is_open(link)) {
        struct evbuffer *output = output_collect(&link->output);
        if (link->tls.session)
            tls_stream_end(&link->tls, output, CONGESTED_SIZE);
        write_buffer(link->socket.descriptor, link->tls.session ? link->tls.encrypted : output);
    }
    close_socket(link);
}

bool link_init(struct link *link, struct loop *loop, const struct link_events *events) {
    *link = (struct link){
        .loop = loop, .events = events, .write.run = write_output, .socket = {-1, on_ready}};
    return resize_input(link) && output_init(&link->output);
}

void link_destroy(struct link *link) {
    close_socket(link);
    tls_stream_close(&link->tls);
    output_destroy(&link->output);
    free(link->input);
}
