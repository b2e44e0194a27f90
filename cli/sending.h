/*
 * What the sending commands share: making messages from the input, sending them, and waiting for
 * the confirms. Main thread.
 */
#ifndef CLI_SENDING_H
#define CLI_SENDING_H

#include "body.h"
#include "message_flags.h"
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

#define DELAY_FLAGS(sending)                                                                       \
    {"delay", "DURATION", flag_long_duration, &(sending).delay_ms,                                 \
     "The broker holds it this long first, such as 30s or 7d."},                                   \
    {"at", "TIME", flag_time, &(sending).deliver_at_ms,                                            \
     "The broker holds it until then, such as 2030-01-31T09:00:00Z."}
/* clang-format on */

struct sending {
    warren_publisher *publisher; /* If NULL, `error` says why. */
    /* Takes ownership of `message`. */
    bool (*send)(warren_publisher *publisher, warren_message *message,
                 const warren_publish_options *options, warren_error *error);
    uint64_t delay_ms;
    int64_t deliver_at_ms;
    uint64_t sent;  /* Given to the publisher. */
    time_t checked; /* When it last waited for the confirms. */
    warren_error error;
};

/* On bad usage it prints an error and returns false. */
bool sending_check_flags(const struct sending *sending);

/* Each of these three sends, waits for the confirms, and prints any error. */

/* Takes ownership of `message`. */
enum exit_status sending_one(struct sending *sending, warren_message *message);

/* Sends each non-blank line of standard input. Stops at the first malformed line, and when
 * it learns that one has failed. The publisher's process must have a thread. */
enum exit_status sending_lines(struct sending *sending);

/* Sends standard input unchanged, in messages of `size` bytes. The last may be shorter. */
enum exit_status sending_chunks(struct sending *sending, size_t size);

#endif
