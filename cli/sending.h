/*
 * What the sending commands share: making messages from the input, sending them, and waiting for
 * the confirms. Main thread.
 */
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
    /* Takes ownership of `message`. */
    bool (*send)(warren_publisher *publisher, warren_message *message,
                 const warren_publish_options *options, warren_error *error);
    struct pairs headers;
    uint64_t sent;  /* Given to the publisher. */
    time_t checked; /* When it last waited for the confirms. */
    warren_error error;
};

/* Each of these three sends, waits for the confirms, and prints any error. */

/* Takes ownership of `message`. */
enum exit_status sending_one(struct sending *sending, warren_message *message);

/* Sends each non-blank line of standard input as JSON. Stops at the first malformed line, and when
 * it learns that one has failed. The publisher's process must have a thread. */
enum exit_status sending_lines(struct sending *sending);

/* Sends standard input unchanged, in messages of `size` bytes. The last may be shorter. */
enum exit_status sending_chunks(struct sending *sending, size_t size);

#endif
