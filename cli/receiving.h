/* What the subscribing commands do with a delivery: print it, or run --exec on it. Main thread. */
#ifndef CLI_RECEIVING_H
#define CLI_RECEIVING_H

#include "listening.h"

#include <warren/subscriber.h>

extern const char *receiving_command;
extern uint64_t receiving_retries;
extern bool receiving_is_replay;
extern bool receiving_is_foreign; /* --queue is a whole name. */

/* clang-format off */
#define WORK_FLAGS(options)                                                                        \
    {"queue", "NAME", flag_text, &(options).queue_name,                                            \
     "Takes turns on a durable queue, which collects while nobody listens."},                      \
    {"exec", "COMMAND", flag_text, &receiving_command,                                             \
     "Runs COMMAND for each message, with the body on its standard input."},                       \
    {"retries", "N", flag_number, &receiving_retries,                                              \
     "Runs a failing COMMAND N more times, then gives up. Default: 3.", .max = INT32_MAX},         \
    {"reject-to-broker", NULL, flag_switch, &(options).dispatch.reject_to_broker,                  \
     "Leaves what fails to the queue's own dead-letter exchange."},                                \
    {"retry-delay", "DURATION", flag_duration, &(options).retry.delay_ms,                          \
     "Before the first retry; it then doubles. Default: 1s."}
/* clang-format on */

/* Applies the flags to `options`. On bad usage it prints an error and returns false. */
bool receiving_prepare(warren_subscriber_options *options);

/* Completes `options` for --queue, if that was given. */
bool receiving_open_queue(warren_process *process, warren_subscriber_options *options,
                          warren_error *error);

/* Like listening_run, but also stops when the reader of standard output closes it. */
enum exit_status receiving_run(warren_process *process, warren_subscriber *subscriber,
                               warren_error *error);

/*
 * Prints the delivery or runs the command, and then settles it. Takes ownership of `metadata`,
 * which is for --envelope and otherwise NULL.
 */
void receiving_handle(warren_delivery *delivery, json_t *metadata);

#endif
