/* Reads and writes a connected socket, plain or through TLS, without blocking. The loop's thread
 * owns it, and has SIGPIPE blocked: neither libevent nor OpenSSL writes with MSG_NOSIGNAL. */
#ifndef TRANSPORT_AMQP_CARRIER_H
#define TRANSPORT_AMQP_CARRIER_H

#include "transport/address.h"

struct evbuffer;

/* The most that a TLS record holds. */
enum { CARRIER_LEAST_ROOM = 16 << 10 };

struct carrier {
    int socket;         /* -1 unless it is open. */
    struct ssl_st *tls; /* NULL for a plain one. */
    bool handshaking;   /* The first reads and writes set up TLS. */
    int record_size;    /* Of a write that had to wait, or 0: OpenSSL demands the same again. */
};

/* Why a read or a write stopped. Through TLS, either may wait for the other direction. */
enum transfer {
    TRANSFER_PAUSED,      /* It is done, or goes on once the socket is readable, */
    TRANSFER_AWAITS_ROOM, /* or writable. */
    TRANSFER_CUT,         /* The socket has ended, and `error` says how. */
    TRANSFER_FAILED,      /* TLS or memory has, and `error` says why. */
};

/* Takes `socket`. False without memory; close it either way. */
bool carrier_open(struct carrier *carrier, int socket, const struct address *address);

/* Stores the `size` that it read, whatever it returns. `capacity` is CARRIER_LEAST_ROOM or more. */
enum transfer carrier_read(struct carrier *carrier, uint8_t *room, size_t capacity, size_t *size,
                           warren_error *error);

/* Drains from `output` what the socket takes. */
enum transfer carrier_write(struct carrier *carrier, struct evbuffer *output, warren_error *error);

/* Writes what the socket takes at once of `output`, and then TLS's own farewell. */
void carrier_finish(struct carrier *carrier, struct evbuffer *output);

/* In any state. */
void carrier_close(struct carrier *carrier);

#endif
