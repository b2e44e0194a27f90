/* What every sending command does: make messages of its input, send them, and wait for the
 * confirms. Main thread. */
#ifndef CLI_SENDING_H
#define CLI_SENDING_H

#include "body.h"
#include "report.h"

#include <time.h>
#include <warren/publisher.h>

/* clang-format off */
#define PACKED_FLAG(options)                                                                       \
    {"packed", NULL, flag_switch, &(options).packed,                                               \
     "Sends many messages as one, which is faster. Only Warren reads that."}

#define UNROUTABLE_FLAG(options)                                                                   \
    {"report-unroutable", NULL, flag_switch, &(options).report_unroutable,                         \
     "Exits with 4 if no queue takes a message."}
/* clang-format on */

struct sending {
    warren_publisher *publisher; /* If NULL, `error` says why. */
    /* Takes `message`. */
    bool (*send)(warren_publisher *publisher, warren_message *message, warren_error *error);
    struct pairs headers;
    uint64_t sent;
    uint64_t confirmed;
    time_t checked; /* When it last waited for the confirms. */
    warren_error error;
};

/* Each of these sends, waits for the confirms, and says what went wrong if anything did. */

/* Takes `message`. */
enum exit_status sending_one(struct sending *sending, warren_message *message);

/* A JSON message per line of standard input that is not blank, up to the first malformed one. */
enum exit_status sending_lines(struct sending *sending);

/* Standard input as it is, in messages of `size` bytes and a shorter last one. */
enum exit_status sending_chunks(struct sending *sending, size_t size);

#endif
