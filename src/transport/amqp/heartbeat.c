/* Sends a connection's heartbeats, and ends it if the broker falls silent. The loop's thread. */
#include "transport/amqp/heartbeat.h"

#include "core/container.h"

/* Both sides beat twice in a timeout, and the broker skips a beat that follows other traffic. So
 * one timeout of silence can be healthy, and two are not. */
enum { BEATS_PER_TIMEOUT = 2, SILENT_TIMEOUTS = 2 };

/* Counts beats rather than time, so that a pause of this program is not blamed on the broker. */
static void beat(struct timer *timer) {
    struct connection *connection = CONTAINER_OF(timer, struct connection, heartbeat);
    if (++connection->silent_beats > BEATS_PER_TIMEOUT * SILENT_TIMEOUTS) {
        connection_fail(connection, WARREN_UNREACHABLE, "no heartbeat from the broker for %d s",
                        connection->heartbeat_seconds * SILENT_TIMEOUTS);
        return;
    }
    heartbeat_start(connection);
    uint8_t *room = connection_room(connection, FRAME_OVERHEAD);
    if (room)
        output_advance(&connection->link.output, frame_wrap(room, AMQP_FRAME_HEARTBEAT, 0, 0));
}

void heartbeat_start(struct connection *connection) {
    const int64_t ms = (int64_t)connection->heartbeat_seconds * MS_PER_SECOND / BEATS_PER_TIMEOUT;
    connection->heartbeat.expired = beat;
    if (ms)
        timer_set(&connection->setup.loop->timers, &connection->heartbeat, clock_after_ms(ms));
}
