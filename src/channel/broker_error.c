/* Reads what RabbitMQ says only in the text of an error. No state. */
#include "channel/broker_error.h"

#include "channel/backoff.h"
#include "transport/transport.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { DECIMAL = 10, FIRST_CONNECTION_ERROR = 500 };

/* 0 if `words` are not followed by a number. */
static uint64_t number_after(const warren_error *error, const char *words) {
    const char *found = strstr(error->message, words);
    const char *digits = found ? found + strlen(words) : "";
    return isdigit((unsigned char)*digits) ? strtoull(digits, NULL, DECIMAL) : 0;
}

/* "message size 9 is larger than configured max size 8". At the most that RabbitMQ can be set to,
 * "configured" is left out. */
bool broker_error_read_sizes(const warren_error *error, uint64_t *size, uint64_t *limit) {
    *size = number_after(error, "PRECONDITION_FAILED - message size ");
    *limit = number_after(error, " max size ");
    return *limit && *size > *limit;
}

bool broker_error_read_timeout(const warren_error *error, uint64_t *timeout_ms) {
    *timeout_ms = number_after(error, "Timeout value used: ");
    return strstr(error->message, CONSUMER_TIMEOUT_REASON) != NULL;
}

/* "number of channels opened for user 'u' has reached the maximum allowed user limit of (9)". For
 * a node it is "on node" and "allowed limit of". RabbitMQ 4.3 leaves out the parentheses. */
const char *broker_error_read_channel_limit(const warren_error *error, uint64_t *limit) {
    static const char start[] = "530 NOT_ALLOWED - ";
    const char *words = strstr(error->message, "530 NOT_ALLOWED - number of channels opened ");
    if (!words)
        return NULL;
    const char *digits = strstr(words, " limit of ");
    /* The number is cut off after a very long name. Then any number is above what the node has. */
    digits = digits ? strpbrk(digits, "0123456789") : NULL;
    *limit = digits ? strtoull(digits, NULL, DECIMAL) : UINT32_MAX;
    return words + strlen(start);
}

bool broker_error_is_connection_limit(const warren_error *error) {
    return strstr(error->message, "NOT_ALLOWED - ") && strstr(error->message, "connection limit (");
}

bool broker_error_is_connection_error(const warren_error *error) {
    uint64_t limit = 0;
    if (broker_error_read_channel_limit(error, &limit))
        return false;
    return number_after(error, "the broker closed it: ") >= FIRST_CONNECTION_ERROR;
}

bool broker_error_is_missing_queue(const warren_error *error) {
    return error->kind == WARREN_NOT_FOUND && strstr(error->message, "no queue '") != NULL;
}

/* "home node 'n' of durable queue 'q' in vhost '/' is down or inaccessible" */
bool broker_error_is_node_down(const warren_error *error) {
    return strstr(error->message, "NOT_FOUND - home node '") != NULL;
}

/* "does not have a replica on the local node", in later versions "a running replica". */
bool broker_error_is_missing_replica(const warren_error *error) {
    return strstr(error->message, "PRECONDITION_FAILED - ") &&
           strstr(error->message, " replica on the local node");
}

bool broker_error_is_locked(const warren_error *error) {
    return strstr(error->message, "RESOURCE_LOCKED - ") != NULL;
}

/* "queue 'q' in vhost '/' in exclusive use", whose end is cut off after a long name. */
bool broker_error_is_exclusive_use(const warren_error *error) {
    return strstr(error->message, "ACCESS_REFUSED - queue '") != NULL;
}

/* The same code refuses a consumer of a queue that has an exclusive one. */
bool broker_error_is_denial(const warren_error *error) {
    return strstr(error->message, "ACCESS_REFUSED - ") && !broker_error_is_exclusive_use(error);
}

unsigned broker_error_denial_pause_ms(unsigned denials) {
    static const struct backoff pauses = {.min_ms = 10 * 1000, .max_ms = 10 * 60 * 1000};
    return backoff_pause_ms(pauses, denials);
}
