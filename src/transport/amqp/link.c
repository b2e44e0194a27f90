/*
 * Reads and writes a connected socket, plain or TLS. The loop's thread owns it.
 *
 * A plain link does not use a bufferevent, because that reads only 4 KiB per call and delays each
 * write until the next turn of the loop. Neither libevent nor OpenSSL writes with MSG_NOSIGNAL, so
 * the loop's thread must have SIGPIPE blocked.
 */
#include "transport/amqp/link.h"

#include "core/container.h"
#include "core/error.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    USUAL_CAPACITY = 2 * FRAME_MAX,
    CONGESTED_SIZE = 1 << 20,
    DRAINED_SIZE = 256 << 10,
    LINGER_MS = 250,
};

static size_t backlog(const struct link *link) {
    return output_size(&link->output) +
           (link->tls ? evbuffer_get_length(bufferevent_get_output(link->tls)) : 0);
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
    if (link->socket >= 0 && !resize_input(link))
        report_broken(link, ENOMEM);
}

/* Returns false if nothing was read. */
static bool read_plain(struct link *link) {
    const ssize_t size = recv(link->socket, link->input + link->input_size,
                              link->input_capacity - link->input_size, 0);
    if (size > 0)
        deliver_input(link, (size_t)size);
    else if (size == 0 || (errno != EAGAIN && errno != EINTR))
        report_broken(link, size == 0 ? 0 : errno);
    return size > 0;
}

static void on_readable(evutil_socket_t descriptor, short what, void *argument) {
    struct link *link = argument;
    loop_note_awake(link->loop);
    read_plain(link);
}

static void on_writable(evutil_socket_t descriptor, short what, void *link) {
    link_send(link);
}

static void write_plain(struct link *link, struct evbuffer *output) {
    if (evbuffer_write(output, link->socket) < 0 && errno != EAGAIN && errno != EINTR) {
        const int failure = errno;
        /* Read what is left: the broker may have sent a reason before it closed the socket. */
        while (link->socket >= 0 && read_plain(link))
            continue;
        if (link->socket >= 0)
            report_broken(link, failure);
    } else if (evbuffer_get_length(output) && event_add(link->writable, NULL) != 0) {
        report_broken(link, ENOMEM);
    } else {
        check_drained(link);
    }
}

static void write_output(struct deferred_call *deferred) {
    struct link *link = CONTAINER_OF(deferred, struct link, write);
    struct evbuffer *output = output_collect(&link->output);
    if (link->socket < 0 || evbuffer_get_length(output) == 0)
        return;
    if (!link->tls)
        write_plain(link, output);
    else if (bufferevent_write_buffer(link->tls, output) != 0)
        report_broken(link, ENOMEM);
}

static void on_tls_input(struct bufferevent *tls, void *argument) {
    struct link *link = argument;
    loop_note_awake(link->loop);
    while (link->socket >= 0 && evbuffer_get_length(bufferevent_get_input(tls)))
        deliver_input(link, bufferevent_read(tls, link->input + link->input_size,
                                             link->input_capacity - link->input_size));
}

static void on_tls_written(struct bufferevent *tls, void *link) {
    check_drained(link);
}

static void on_tls_event(struct bufferevent *tls, short what, void *argument) {
    struct link *link = argument;
    const int failure = what & BEV_EVENT_ERROR ? errno : 0;
    if (what & BEV_EVENT_CONNECTED) {
        link->handshaking = false;
        return;
    }
    warren_error error;
    struct ssl_st *session = bufferevent_openssl_get_ssl(tls);
    link->tls_failed = true;
    bool explained = false;
    /* libevent returns the newest error first. The oldest is the cause, so the last one wins. */
    for (unsigned long code = 0; (code = bufferevent_get_openssl_error(tls));)
        explained = tls_explain(session, code, &error) || explained;
    /*
     * In TLS 1.3 the broker checks our certificate after our side of the handshake is done. So a
     * rejection can appear as a failed write, with the alert still unread.
     */
    if (explained || tls_explain(session, tls_unread_alert(session), &error))
        link->events->on_broken(link, &error);
    else
        report_broken(link, failure == EAGAIN ? 0 : failure);
}

static bool start_tls(struct link *link, const struct address *address, struct ssl_ctx_st *tls) {
    struct ssl_st *session = tls_session_new(tls, address->tls_name, !address->omits_sni);
    if (!session)
        return false;
    link->tls = bufferevent_openssl_socket_new(link->loop->base, link->socket, session,
                                               BUFFEREVENT_SSL_CONNECTING,
                                               BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
    if (!link->tls)
        return false;
    link->handshaking = true;
    bufferevent_setcb(link->tls, on_tls_input, on_tls_written, on_tls_event, link);
    bufferevent_setwatermark(link->tls, EV_WRITE, DRAINED_SIZE, 0);
    return bufferevent_enable(link->tls, EV_READ | EV_WRITE) == 0;
}

bool link_start(struct link *link, int socket, const struct address *address,
                struct ssl_ctx_st *tls) {
    link->socket = socket;
    if (tls)
        return start_tls(link, address, tls);
    link->readable = event_new(link->loop->base, socket, EV_READ | EV_PERSIST, on_readable, link);
    link->writable = event_new(link->loop->base, socket, EV_WRITE, on_writable, link);
    return link->readable && link->writable && event_add(link->readable, NULL) == 0;
}

static void close_socket(struct link *link) {
    deferred_cancel(&link->write);
    timer_clear(&link->loop->timers, &link->linger);
    if (link->readable)
        event_free(link->readable);
    if (link->writable)
        event_free(link->writable);
    if (link->tls)
        bufferevent_free(link->tls);
    else if (link->socket >= 0)
        close(link->socket);
    link->readable = link->writable = NULL;
    link->tls = NULL;
    link->socket = -1;
}

static void finish_stopping(struct link *link) {
    close_socket(link);
    link->events->on_stopped(link);
}

static void on_last_written(struct bufferevent *tls, void *link) {
    if (evbuffer_get_length(bufferevent_get_output(tls)))
        return;
    tls_shutdown(bufferevent_openssl_get_ssl(tls));
    finish_stopping(link);
}

static void on_last_failed(struct bufferevent *tls, short what, void *link) {
    finish_stopping(link);
}

static void on_linger_timeout(struct timer *timer) {
    finish_stopping(CONTAINER_OF(timer, struct link, linger));
}

/*
 * Gives pending TLS output up to LINGER_MS to be written. A bufferevent cannot be flushed, and it
 * drops its output when it is freed.
 */
static void linger(struct link *link) {
    link->socket = -1; /* The bufferevent closes it. */
    bufferevent_disable(link->tls, EV_READ);
    bufferevent_setcb(link->tls, NULL, on_last_written, on_last_failed, link);
    bufferevent_write_buffer(link->tls, output_collect(&link->output));
    timer_set(&link->loop->timers, &link->linger, clock_after_ms(LINGER_MS));
    on_last_written(link->tls, link);
}

void link_stop(struct link *link) {
    if (link->tls && !link->handshaking && !link->tls_failed) {
        linger(link);
        return;
    }
    if (link->writable)
        evbuffer_write(output_collect(&link->output), link->socket);
    finish_stopping(link);
}

bool link_init(struct link *link, struct loop *loop, const struct link_events *events) {
    *link = (struct link){.loop = loop,
                          .events = events,
                          .write.run = write_output,
                          .socket = -1,
                          .linger.expired = on_linger_timeout};
    return resize_input(link) && output_init(&link->output);
}

void link_destroy(struct link *link) {
    close_socket(link);
    output_destroy(&link->output);
    free(link->input);
}
