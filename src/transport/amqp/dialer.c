/*
 * Resolves a host name and tries its addresses in turn until a socket connects. The loop's thread
 * owns a dialer.
 */
#include "transport/amqp/dialer.h"

#include "core/container.h"
#include "core/error.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

static void try_next(struct dialer *dialer);

/* Stops watching the attempt's socket and returns it, still open. */
static int end_attempt(struct dialer *dialer) {
    timer_clear(&dialer->loop->timers, &dialer->attempt_timeout);
    socket_set_remove(&dialer->loop->sockets, &dialer->attempt);
    return dialer->attempt.descriptor;
}

void dialer_stop(struct dialer *dialer) {
    blocking_wait_cancel(dialer->lookup);
    dialer->lookup = NULL;
    if (socket_is_watched(&dialer->attempt))
        close(end_attempt(dialer));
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

static void on_attempt_ended(struct dialer *dialer, int failure) {
    const int descriptor = end_attempt(dialer);
    if (!failure) {
        finish(dialer, descriptor, NULL);
        return;
    }
    close(descriptor);
    note_failure(dialer, failure);
    try_next(dialer);
}

static void on_ready(struct socket_watch *attempt, uint32_t events) {
    int failure = 0;
    socklen_t size = sizeof failure;
    if (getsockopt(attempt->descriptor, SOL_SOCKET, SO_ERROR, &failure, &size) != 0)
        failure = errno;
    on_attempt_ended(CONTAINER_OF(attempt, struct dialer, attempt), failure);
}

static void on_timeout(struct timer *timer) {
    on_attempt_ended(CONTAINER_OF(timer, struct dialer, attempt_timeout), ETIMEDOUT);
}

/*
 * Waits for connect() to finish. Each address gets an equal share of the remaining time, so that
 * one that never answers leaves time for the others.
 */
static bool watch_attempt(struct dialer *dialer, int descriptor) {
    const int64_t remaining = 1 + (int64_t)(dialer->found.count - dialer->tried);
    dialer->attempt = (struct socket_watch){descriptor, on_ready};
    dialer->attempt_timeout.expired = on_timeout;
    if (!socket_set_watch(&dialer->loop->sockets, &dialer->attempt, EPOLLOUT))
        return false;
    if (remaining > 1)
        timer_set(&dialer->loop->timers, &dialer->attempt_timeout,
                  clock_after_ms(clock_ms_until(dialer->deadline) / remaining));
    return true;
}

/* Returns 0, or an errno value. */
static int begin_attempt(struct dialer *dialer, const union socket_address *target) {
    const sa_family_t family = target->any.sa_family;
    const socklen_t size = family == AF_INET ? sizeof target->ipv4 : sizeof target->ipv6;
    const int descriptor = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return errno;
    int failure = 0;
    if (setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) != 0 ||
        (connect(descriptor, &target->any, size) != 0 && errno != EINPROGRESS))
        failure = errno;
    else if (!watch_attempt(dialer, descriptor))
        failure = ENOMEM;
    if (failure)
        close(descriptor);
    return failure;
}

static void try_next(struct dialer *dialer) {
    while (dialer->tried < dialer->found.count) {
        const int failure = begin_attempt(dialer, &dialer->found.at[dialer->tried++]);
        if (!failure)
            return;
        note_failure(dialer, failure);
    }
    warren_error error;
    error_from_errno(&error, WARREN_UNREACHABLE, dialer->failure);
    finish(dialer, -1, &error);
}

static void on_looked_up(const struct blocking_call *call, void *argument) {
    struct dialer *dialer = argument;
    dialer->lookup = NULL;
    warren_error error;
    if (lookup_result(call, &dialer->found, &error))
        try_next(dialer);
    else
        finish(dialer, -1, &error);
}

void dialer_start(struct dialer *dialer, const char *host, uint16_t port) {
    if (lookup_numeric(host, port, &dialer->found)) {
        try_next(dialer);
        return;
    }
    warren_error cause;
    dialer->lookup = lookup_start(dialer->loop, host, port, on_looked_up, dialer, &cause);
    if (dialer->lookup)
        return;
    warren_error error;
    error_set(&error, WARREN_UNREACHABLE, "the name lookup failed: %s", cause.message);
    finish(dialer, -1, &error);
}
