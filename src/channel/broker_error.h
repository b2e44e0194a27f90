/* Reads what RabbitMQ says only in the text of an error. No state. */
#ifndef CHANNEL_BROKER_ERROR_H
#define CHANNEL_BROKER_ERROR_H

#include <stdbool.h>
#include <stdint.h>
#include <warren/error.h>

/* Whether it refused a body of `size` bytes for being over `limit`. */
bool broker_error_read_sizes(const warren_error *error, uint64_t *size, uint64_t *limit);

/* Whether it closed a channel for its consumer_timeout. `timeout_ms` is 0 if it names none. */
bool broker_error_read_timeout(const warren_error *error, uint64_t *timeout_ms);

/* Whether it closed the connection over something that it was sent, as opposed to a shutdown, a
 * network failure or a limit on channels. */
bool broker_error_is_connection_error(const warren_error *error);

/* If it closed the connection for a limit on the channels of a user or a node, returns its words
 * for that, borrowed from `error`. Otherwise returns NULL. */
const char *broker_error_read_channel_limit(const warren_error *error, uint64_t *limit);

/* Whether it refused a connection for a limit on those of a user, a vhost or a node. */
bool broker_error_is_connection_limit(const warren_error *error);

/* Whether a queue does not exist. It also answers 404 for a queue whose cluster node is down. */
bool broker_error_is_missing_queue(const warren_error *error);

/* Whether it says that the cluster node of a queue is down. */
bool broker_error_is_node_down(const warren_error *error);

/* Whether it refused a stream's consumer because this cluster node runs no replica of that. */
bool broker_error_is_missing_replica(const warren_error *error);

/* Whether a queue is exclusive to another connection. */
bool broker_error_is_locked(const warren_error *error);

/* Whether it refused a consumer because that one, or another of the queue, is exclusive. */
bool broker_error_is_exclusive_use(const warren_error *error);

/* Whether a missing permission closed the channel, whatever kind the error has been given. */
bool broker_error_is_denial(const warren_error *error);

/* How long to wait before trying again what was denied `denials` times before. Permissions seldom
 * change, and the broker logs each denial as an error. */
unsigned broker_error_denial_pause_ms(unsigned denials);

#endif
