/* The client's side of a TLS connection, as a filter between buffers. Its owner does the socket's
 * I/O. One thread uses it at a time. */
#ifndef TRANSPORT_TLS_STREAM_H
#define TRANSPORT_TLS_STREAM_H

#include "transport/tls.h"

#include <stddef.h>

struct evbuffer;

/* Zero it first. */
struct tls_stream {
    struct ssl_st *session;
    struct evbuffer *encrypted; /* Records for the owner to write and drain. */
    bool has_failed;
};

/* See tls_session_new for the arguments. Returns false if out of memory. Close it in either case.
 */
bool tls_stream_open(struct tls_stream *stream, struct ssl_ctx_st *context, const char *name,
                     bool sends_name);
void tls_stream_close(struct tls_stream *stream);

/* False for a stream that was never opened. */
bool tls_stream_is_handshaking(const struct tls_stream *stream);

/* Copies bytes that came from the socket. */
bool tls_stream_receive(struct tls_stream *stream, const void *data, size_t size,
                        warren_error *error);

/* Decrypts up to `*size` bytes, and stores how many. That is 0 if it must receive more first. */
bool tls_stream_read(struct tls_stream *stream, void *buffer, size_t *size, warren_error *error);

/* Advances the handshake, and then moves `plain` to `encrypted` until that has `enough` bytes. */
bool tls_stream_encrypt(struct tls_stream *stream, struct evbuffer *plain, size_t enough,
                        warren_error *error);

/* The same, followed by close_notify. A stream that has failed adds only its alert. */
void tls_stream_end(struct tls_stream *stream, struct evbuffer *plain, size_t enough);

#endif
