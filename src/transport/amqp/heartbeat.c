/*
 * Sends a connection's heartbeats, and ends the connection if the broker goes silent. Runs on the
 * loop's thread.
 */
#include "transport/amqp/heartbeat.h"

#include "core/container.h"

/*
 * Both sides send two heartbeats per timeout, and the broker skips one that follows other traffic.
 * So a healthy broker can be silent for one timeout, but not for two.
 */
enum { BEATS_PER_TIMEOUT = 2, SILENT_TIMEOUTS = 2 };

/*
 * Counts timer ticks instead of elapsed time, so that the broker is not taken for dead after this
 * program was suspended.
 */
static void on_heartbeat_timer(struct timer *timer) {
    struct connection *connection = CONTAINER_OF(timer, struct connection, heartbeat);
    if (++connection->silent_ticks > BEATS_PER_TIMEOUT * SILENT_TIMEOUTS) {
        connection_fail(connection, WARREN_UNREACHABLE, "no heartbeat from the broker for %d s",
                        connection->heartbeat_seconds * SILENT_TIMEOUTS);
        return;
    }
    heartbeat_start(connection);
    uint8_t *buffer = connection_reserve(connection, FRAME_OVERHEAD);
    if (buffer)
        output_advance(&connection->link.output, frame_wrap(buffer, AMQP_FRAME_HEARTBEAT, 0, 0));
}

void heartbeat_start(struct connection *connection) {
    const int64_t ms = (int64_t)connection->heartbeat_seconds * MS_PER_SECOND / BEATS_PER_TIMEOUT;
    connection->heartbeat.expired = on_heartbeat_timer;
    if (ms)
        timer_set(&connection->setup.loop->timers, &connection->heartbeat, clock_after_ms(ms));
}
