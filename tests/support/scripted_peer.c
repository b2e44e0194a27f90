/* Plays the broker's end of a socket. The test's thread owns it. */
#include "support/scripted_peer.h"

#include "core/clock.h"
#include "support/harness.h"
#include "support/loopback.h"

#include <unistd.h>

enum { PROTOCOL_HEADER_SIZE = 8 };

void peer_listen(struct scripted_peer *peer) {
    const struct timeval patience = {.tv_sec = PATIENCE_MS / MS_PER_SECOND};
    peer->socket = -1;
    peer->listener = loopback_bind(SOCK_STREAM, &peer->port);
    /* The accepted socket inherits these. */
    setsockopt(peer->listener, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(peer->listener, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    ck_assert_int_eq(listen(peer->listener, 1), 0);
}

void peer_accept(struct scripted_peer *peer) {
    peer->socket = accept4(peer->listener, NULL, NULL, SOCK_CLOEXEC);
    ck_assert_int_ge(peer->socket, 0);
}

void peer_close(struct scripted_peer *peer) {
    if (peer->socket >= 0)
        close(peer->socket);
    close(peer->listener);
}

void peer_send(struct scripted_peer *peer, const void *data, size_t size) {
    ck_assert_int_eq(send(peer->socket, data, size, MSG_NOSIGNAL), (ssize_t)size);
}

void peer_send_frame(struct scripted_peer *peer, uint8_t type, uint16_t channel,
                     const void *payload, size_t size) {
    static uint8_t frame[FRAME_MAX + FRAME_OVERHEAD];
    ck_assert_uint_le(size, FRAME_MAX);
    memcpy(frame + FRAME_HEAD_SIZE, payload, size);
    peer_send(peer, frame, frame_wrap(frame, type, channel, size));
}

void peer_send_method(struct scripted_peer *peer, uint16_t channel, amqp_method_number_t method,
                      void *fields) {
    uint8_t frame[AMQP_FRAME_MIN_SIZE];
    const size_t size = frame_encode_method(frame, sizeof frame, channel, method, fields);
    ck_assert_uint_gt(size, 0);
    peer_send(peer, frame, size);
}

void peer_read(struct scripted_peer *peer, size_t size) {
    ck_assert_uint_le(size, sizeof peer->payload);
    ck_assert_int_eq(recv(peer->socket, peer->payload, size, MSG_WAITALL), (ssize_t)size);
    peer->size = size;
}

uint8_t peer_read_frame(struct scripted_peer *peer) {
    peer_read(peer, FRAME_HEAD_SIZE);
    struct cursor head = {peer->payload, FRAME_HEAD_SIZE};
    const uint8_t type = (uint8_t)cursor_number(&head, sizeof type);
    cursor_take(&head, sizeof(uint16_t));
    peer_read(peer, cursor_number(&head, sizeof(uint32_t)) + 1);
    peer->size--;
    ck_assert_uint_eq(peer->payload[peer->size], AMQP_FRAME_END);
    return type;
}

void peer_expect(struct scripted_peer *peer, amqp_method_number_t method) {
    uint8_t type = AMQP_FRAME_HEARTBEAT;
    while (type == AMQP_FRAME_HEARTBEAT)
        type = peer_read_frame(peer);
    ck_assert_uint_eq(type, AMQP_FRAME_METHOD);
    const uint64_t sent = cursor_number(&(struct cursor){peer->payload, peer->size}, sizeof method);
    ck_assert_pstr_eq(amqp_method_name((amqp_method_number_t)sent), amqp_method_name(method));
}

void peer_greet(struct scripted_peer *peer) {
    peer_accept(peer);
    peer_read(peer, PROTOCOL_HEADER_SIZE);
    ck_assert_mem_eq(peer->payload, "AMQP\0\0\x09\x01", PROTOCOL_HEADER_SIZE);
    peer_send_method(
        peer, 0, AMQP_CONNECTION_START_METHOD,
        &(amqp_connection_start_t){.version_minor = AMQP_PROTOCOL_VERSION_MINOR,
                                   .mechanisms = amqp_cstring_bytes("AMQPLAIN PLAIN")});
    peer_expect(peer, AMQP_CONNECTION_START_OK_METHOD);
}

void peer_admit(struct scripted_peer *peer, uint32_t frame_max) {
    peer_send_method(peer, 0, AMQP_CONNECTION_TUNE_METHOD,
                     &(amqp_connection_tune_t){.frame_max = frame_max});
    peer_expect(peer, AMQP_CONNECTION_TUNE_OK_METHOD);
    peer_expect(peer, AMQP_CONNECTION_OPEN_METHOD);
    peer_send_method(peer, 0, AMQP_CONNECTION_OPEN_OK_METHOD, &(amqp_connection_open_ok_t){0});
}
