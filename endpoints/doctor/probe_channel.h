/* A channel for one blocking request at a time, where a refusal is an answer like any other. It
 * opens again after each. One thread makes the requests, and the I/O thread carries them out. */
#ifndef ENDPOINTS_DOCTOR_PROBE_CHANNEL_H
#define ENDPOINTS_DOCTOR_PROBE_CHANNEL_H

#include "channel/node.h"

struct probe_channel {
    warren_node *node;
    struct channel channel;
    struct connection_observer observer;
    struct probe_request *request; /* The one in progress, or NULL. */
    /* Read these between requests. After a failure, every request fails at once with it. */
    warren_error failure; /* A lost or blocked connection, or a timeout. Otherwise WARREN_OK. */
    bool is_blocked;
    size_t size_limit; /* The broker's max_message_size, once a refusal has named it. */
};

/* What the connection negotiated. */
struct probe_connection {
    const struct address *address; /* Lives as long as the node. */
    struct broker_version version;
    unsigned channel_max;
};

/* `probe` must stay in place until the node has closed, which closes it. */
struct probe_connection probe_channel_open(struct probe_channel *probe, warren_node *node);

static inline bool probe_has_failed(const struct probe_channel *probe) {
    return probe->failure.kind != WARREN_OK;
}

/* `answer` may be NULL. */
bool probe_command(struct probe_channel *probe, const struct command *command,
                   struct answer *answer, warren_error *error);

/* Takes `message`. Returns once the broker has routed that many copies of it. */
bool probe_publish(struct probe_channel *probe, struct route route, warren_message *message,
                   unsigned copies, warren_error *error);

/* Returns a new reference to the first message that arrives in that queue. */
warren_message *probe_receive(struct probe_channel *probe, const char *queue, warren_error *error);

/* Lets that time pass, unless the connection fails first. */
void probe_wait(struct probe_channel *probe, unsigned wait_ms);

#endif
