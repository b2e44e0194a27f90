/* Reads what RabbitMQ says only in the text of an error. No state. */
#include "channel/broker_error.h"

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
    return strstr(error->message, "PRECONDITION_FAILED - delivery acknowledgement on channel") !=
           NULL;
}

bool broker_error_is_connection_error(const warren_error *error) {
    return number_after(error, "the broker closed it: ") >= FIRST_CONNECTION_ERROR;
}

bool broker_error_is_denial(const warren_error *error) {
    return strstr(error->message, "ACCESS_REFUSED - ") != NULL;
}
