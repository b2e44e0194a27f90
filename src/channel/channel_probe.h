/* Counts the channels that the broker would still open, on a connection of its own. One too many
 * then closes only that connection. The I/O thread owns it. */
#ifndef CHANNEL_CHANNEL_PROBE_H
#define CHANNEL_CHANNEL_PROBE_H

#include "channel/channel.h"

enum probe_step { PROBE_WAITING, PROBE_PAUSING, PROBE_ENDED };

struct probe_result {
    bool has_connected;
    size_t free_channels;
    size_t stated_limit; /* 0 unless the probe met the limit. */
};

/* Zero it and fill in `done`. */
struct channel_probe {
    /* Called once, and never from inside channel_probe_start. */
    void (*done)(struct channel_probe *probe, const struct probe_result *result);
    /* From its login until `done`, it may hold every free channel, so the node must open none. */
    bool is_connected;
    struct connection *connection; /* NULL unless it is running. */
    struct transport *transport;
    enum probe_step step;
    size_t wanted;
    size_t opened;
    struct probe_result result;
    struct timer timer;
};

/* Counts up to `wanted`, at the broker that `connection` has. */
void channel_probe_start(struct channel_probe *probe, struct connection *connection, size_t wanted);

/* `done` is not called. */
void channel_probe_stop(struct channel_probe *probe);

static inline bool channel_probe_is_running(const struct channel_probe *probe) {
    return probe->connection != NULL;
}

#endif
