/*
 * Resolves a host name and tries its addresses in turn until a socket connects. The loop's thread
 * owns a dialer.
 */
#include "transport/amqp/dialer.h"

#include "core/error.h"

#include <errno.h>
#include <event2/event.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

static void try_next(struct dialer *dialer);

/* Stops watching the attempt's socket and returns it, still open. */
static int end_attempt(struct dialer *dialer) {
    const int descriptor = event_get_fd(dialer->attempt);
    event_free(dialer->attempt);
    dialer->attempt = NULL;
    return descriptor;
}

void dialer_stop(struct dialer *dialer) {
    if (dialer->lookup)
        lookup_cancel(dialer->lookup);
    if (dialer->attempt)
        close(end_attempt(dialer));
    if (dialer->found)
        evutil_freeaddrinfo(dialer->found);
    dialer->lookup = NULL;
    dialer->found = NULL;
}

static void finish(struct dialer *dialer, int descriptor, const warren_error *error) {
    dialer_stop(dialer);
    dialer->on_done(dialer, descriptor, error);
}

/* Prefers an error from the remote host to a local one, such as that this machine has no IPv6. */
static void note_failure(struct dialer *dialer, int failure) {
    const bool is_local =
        failure == EAFNOSUPPORT || failure == EADDRNOTAVAIL || failure == ENETUNREACH;
    if (!dialer->failure || !is_local)
        dialer->failure = failure;
}

static void on_attempt(evutil_socket_t descriptor, short what, void *argument) {
    struct dialer *dialer = argument;
    int failure = ETIMEDOUT;
    socklen_t size = sizeof failure;
    if ((what & EV_WRITE) && getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &failure, &size) != 0)
        failure = errno;
    end_attempt(dialer);
    if (!failure) {
        finish(dialer, descriptor, NULL);
        return;
    }
    close(descriptor);
    note_failure(dialer, failure);
    try_next(dialer);
}

/*
 * Waits for connect() to finish. Each address gets an equal share of the remaining time, so that
 * one that never answers leaves time for the others.
 */
static bool watch_attempt(struct dialer *dialer, int descriptor) {
    int64_t remaining = 1;
    for (const struct evutil_addrinfo *other = dialer->untried; other; other = other->ai_next)
        remaining++;
    const struct timeval share = clock_timeval(clock_ms_until(dialer->deadline) / remaining);
    dialer->attempt = event_new(dialer->loop->base, descriptor, EV_WRITE, on_attempt, dialer);
    if (dialer->attempt && event_add(dialer->attempt, remaining > 1 ? &share : NULL) == 0)
        return true;
    if (dialer->attempt)
        end_attempt(dialer);
    return false;
}

/* Returns 0, or an errno value. */
static int begin_attempt(struct dialer *dialer, const struct evutil_addrinfo *target) {
    const int descriptor = socket(target->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return errno;
    int failure = 0;
    if (setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) != 0 ||
        (connect(descriptor, target->ai_addr, target->ai_addrlen) != 0 && errno != EINPROGRESS))
        failure = errno;
    else if (!watch_attempt(dialer, descriptor))
        failure = ENOMEM;
    if (failure)
        close(descriptor);
    return failure;
}

static void try_next(struct dialer *dialer) {
    while (dialer->untried) {
        const struct evutil_addrinfo *target = dialer->untried;
        dialer->untried = target->ai_next;
        const int failure = begin_attempt(dialer, target);
        if (!failure)
            return;
        note_failure(dialer, failure);
    }
    warren_error error;
    error_from_errno(&error, WARREN_UNREACHABLE, dialer->failure);
    finish(dialer, -1, &error);
}

static void on_found(int status, struct evutil_addrinfo *found, void *argument) {
    struct dialer *dialer = argument;
    dialer->lookup = NULL;
    dialer->untried = dialer->found = found;
    if (found) {
        try_next(dialer);
        return;
    }
    warren_error error;
    if (status == EVUTIL_EAI_NONAME || status == EVUTIL_EAI_NODATA)
        error_set(&error, WARREN_UNREACHABLE, "no such host");
    else
        error_set(&error, WARREN_UNREACHABLE, "the name lookup failed: %s",
                  evutil_gai_strerror(status));
    finish(dialer, -1, &error);
}

void dialer_start(struct dialer *dialer, const char *host, uint16_t port) {
    dialer->lookup =
        lookup_start(dialer->loop, dialer->resolver_file, host, port, on_found, dialer);
}
