/* Plays the broker's end of a socket on the test's own thread, to send what no real broker will.
 * Every wait ends after PATIENCE_MS, and whatever goes wrong fails the test. */
#ifndef SUPPORT_SCRIPTED_PEER_H
#define SUPPORT_SCRIPTED_PEER_H

#include "transport/amqp/frame.h"

struct scripted_peer {
    uint16_t port;
    int listener;
    int socket;
    uint8_t payload[FRAME_MAX + 1]; /* Of the frame that was read last, */
    size_t size;                    /* without its end mark. */
};

void peer_listen(struct scripted_peer *peer);
void peer_accept(struct scripted_peer *peer);
void peer_close(struct scripted_peer *peer);

void peer_send(struct scripted_peer *peer, const void *data, size_t size);
void peer_send_frame(struct scripted_peer *peer, uint8_t type, uint16_t channel,
                     const void *payload, size_t size);
void peer_send_method(struct scripted_peer *peer, uint16_t channel, amqp_method_number_t method,
                      void *fields);

/* Reads exactly `size` bytes into the payload. */
void peer_read(struct scripted_peer *peer, size_t size);

/* Returns its type. */
uint8_t peer_read_frame(struct scripted_peer *peer);

/* The next frame that is not a heartbeat must be this method. */
void peer_expect(struct scripted_peer *peer, amqp_method_number_t method);

/* Accepts, greets, and reads the login. */
void peer_greet(struct scripted_peer *peer);

/* The rest of the handshake, offering frames of `frame_max` bytes. */
void peer_admit(struct scripted_peer *peer, uint32_t frame_max);

#endif
