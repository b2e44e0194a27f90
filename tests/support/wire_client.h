/* A transport on a loop of its own, driven from a test's thread, with its events counted. */
#ifndef SUPPORT_WIRE_CLIENT_H
#define SUPPORT_WIRE_CLIENT_H

#include "support/harness.h"
#include "support/tally.h"
#include "transport/transport.h"

enum { WIRE_CHANNEL = 1, WIRE_MOST_MESSAGES = 64 };

/* Read a field only after waiting on the tally above it. */
struct wire_client {
    struct loop loop;
    struct address address;
    struct transport *transport;

    struct tally connected, drained, answered, cancelled, accepted, refused;
    struct tally closed;
    warren_error cause; /* WARREN_OK after a clean close. */
    struct tally channel_closed;
    warren_error channel_error;
    struct tally blocked; /* And unblocked. */
    char block_reason[NAME_SIZE];
    struct tally received; /* Deliveries and returns. */
    warren_message *messages[WIRE_MOST_MESSAGES];
};

/* Starts connecting, within the URL's connection_timeout or else PATIENCE_MS. */
struct wire_client *wire_client_open(const char *url_format, ...) WARREN_PRINTF(1, 2);
void wire_client_destroy(struct wire_client *client);

/* Waits for the connection to end, and checks why. */
#define assert_ends_with(client, kind, words)                                                      \
    do {                                                                                           \
        tally_await(&(client)->closed, 1);                                                         \
        assert_error(&(client)->cause, kind, words);                                               \
    } while (0)

/* Each is an operation on WIRE_CHANNEL. Opening one counts as answered. */
void wire_client_open_channel(struct wire_client *client);
void wire_client_close_channel(struct wire_client *client);
void wire_client_command(struct wire_client *client, const struct command *command);
bool wire_client_is_congested(struct wire_client *client);
void wire_client_close(struct wire_client *client);

/* Takes `message`, and sends it `copies` times in one turn to the queue named test_space(). */
bool wire_client_publish(struct wire_client *client, warren_message *message, int copies,
                         warren_error *error);

/* On a real broker: waits for the connection, and consumes from a new queue named test_space(). */
void wire_client_consume(struct wire_client *client);

/* New: a body of seeded random bytes. */
warren_message *wire_noise(size_t size);

/* Takes `message`, sends it and checks the body that comes back. Returns the arrival, borrowed. */
warren_message *wire_client_echo(struct wire_client *client, warren_message *message);

/* On a stalled link: publishes until it is congested. Returns how many messages that took. */
long wire_client_congest(struct wire_client *client);

#endif
