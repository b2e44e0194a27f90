/* Reads and writes a connected socket, plain or through TLS. The loop's thread owns it.
 *
 * A bufferevent does not serve: it reads 4 KiB or one TLS record a turn, puts each write off until
 * the next turn, and cannot be flushed before it is freed. */
#include "transport/amqp/carrier.h"

#include "core/error.h"
#include "transport/tls.h"

#include <errno.h>
#include <event2/buffer.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

/* `failure` is an errno value, or 0 for the end of the stream. */
static enum transfer cut(int failure, warren_error *error) {
    if (failure)
        error_from_errno(error, WARREN_UNREACHABLE, failure);
    else
        error_set(error, WARREN_UNREACHABLE, "the other side closed the socket");
    return TRANSFER_CUT;
}

static bool is_passing(int failure) {
    return failure == EAGAIN || failure == EINTR;
}

/* OpenSSL tells a call's outcome by these two, and clears neither. */
static void forget_failures(void) {
    ERR_clear_error();
    errno = 0;
}

/* After a call of OpenSSL that moved nothing and returned `result`. */
static enum transfer tls_stopped(struct carrier *carrier, int result, warren_error *error) {
    const int failure = errno;
    const int outcome = SSL_get_error(carrier->tls, result);
    if (SSL_is_init_finished(carrier->tls))
        carrier->handshaking = false;
    if (outcome == SSL_ERROR_WANT_READ)
        return TRANSFER_PAUSED;
    if (outcome == SSL_ERROR_WANT_WRITE)
        return TRANSFER_AWAITS_ROOM;
    /* A session that has failed may not send its farewell. */
    SSL_set_quiet_shutdown(carrier->tls, true);
    if (outcome != SSL_ERROR_SSL)
        return cut(outcome == SSL_ERROR_SYSCALL ? failure : 0, error);
    tls_explain(carrier->tls, error);
    return TRANSFER_FAILED;
}

/* Takes whole records only. The rest of one would wait inside OpenSSL, where no poll sees it. */
static enum transfer read_tls(struct carrier *carrier, uint8_t *room, size_t capacity, size_t *size,
                              warren_error *error) {
    for (*size = 0; capacity - *size >= CARRIER_LEAST_ROOM;) {
        forget_failures();
        const int result = SSL_read(carrier->tls, room + *size, CARRIER_LEAST_ROOM);
        if (result <= 0)
            return tls_stopped(carrier, result, error);
        *size += (size_t)result;
    }
    return TRANSFER_PAUSED;
}

enum transfer carrier_read(struct carrier *carrier, uint8_t *room, size_t capacity, size_t *size,
                           warren_error *error) {
    if (carrier->tls)
        return read_tls(carrier, room, capacity, size, error);
    const ssize_t result = recv(carrier->socket, room, capacity, 0);
    *size = result > 0 ? (size_t)result : 0;
    if (result > 0 || (result < 0 && is_passing(errno)))
        return TRANSFER_PAUSED;
    return cut(result < 0 ? errno : 0, error);
}

static enum transfer write_tls(struct carrier *carrier, struct evbuffer *output,
                               warren_error *error) {
    for (size_t left = 0; (left = evbuffer_get_length(output)); carrier->record_size = 0) {
        if (!carrier->record_size)
            carrier->record_size = left < CARRIER_LEAST_ROOM ? (int)left : CARRIER_LEAST_ROOM;
        const void *record = evbuffer_pullup(output, carrier->record_size);
        if (!record) {
            error_set(error, WARREN_UNREACHABLE, "out of memory");
            return TRANSFER_FAILED;
        }
        forget_failures();
        const int result = SSL_write(carrier->tls, record, carrier->record_size);
        if (result <= 0)
            return tls_stopped(carrier, result, error);
        carrier->handshaking = false;
        evbuffer_drain(output, (size_t)result);
    }
    return TRANSFER_PAUSED;
}

enum transfer carrier_write(struct carrier *carrier, struct evbuffer *output, warren_error *error) {
    if (carrier->tls)
        return write_tls(carrier, output, error);
    if (evbuffer_get_length(output) && evbuffer_write(output, carrier->socket) < 0 &&
        !is_passing(errno))
        return cut(errno, error);
    return evbuffer_get_length(output) ? TRANSFER_AWAITS_ROOM : TRANSFER_PAUSED;
}

bool carrier_open(struct carrier *carrier, int socket, const struct address *address) {
    *carrier = (struct carrier){.socket = socket, .handshaking = address->tls != NULL};
    if (!address->tls)
        return true;
    carrier->tls = tls_session_new(address->tls, address->tls_name);
    return carrier->tls && SSL_set_fd(carrier->tls, socket);
}

void carrier_finish(struct carrier *carrier, struct evbuffer *output) {
    if (carrier->handshaking)
        return;
    if (carrier_write(carrier, output, NULL) == TRANSFER_PAUSED && carrier->tls)
        SSL_shutdown(carrier->tls);
}

void carrier_close(struct carrier *carrier) {
    SSL_free(carrier->tls);
    if (carrier->socket >= 0)
        close(carrier->socket);
    *carrier = (struct carrier){.socket = -1};
}
