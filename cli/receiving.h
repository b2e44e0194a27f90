/* What the commands that subscribe do with a delivery: print it, or give it to a command. Main
 * thread. */
#ifndef CLI_RECEIVING_H
#define CLI_RECEIVING_H

#include "listening.h"

#include <warren/subscriber.h>

extern const char *receiving_command;
extern uint64_t receiving_retries;
extern bool receiving_is_replay;

/* clang-format off */
#define WORK_FLAGS(options)                                                                        \
    {"queue", "NAME", flag_text, &(options).queue_name,                                            \
     "Takes turns on a durable queue, which collects while nobody listens."},                      \
    {"exec", "COMMAND", flag_text, &receiving_command,                                             \
     "Runs COMMAND for each message, with the body on its standard input."},                 \
    {"retries", "N", flag_number, &receiving_retries,                                              \
     "Runs a failing COMMAND N more times, then gives up. Default: 3.", .most = INT32_MAX},        \
    {"retry-delay", "DURATION", flag_duration, &(options).retry.delay_ms,                          \
     "Before the first retry; it then doubles. Default: 1s."}
/* clang-format on */

/* Fills in what the flags say about a subscriber. If it returns false, it has said why. */
bool receiving_prepare(warren_subscriber_options *options);

/* As listening_run. It also ends once nobody reads standard output. */
enum exit_status receiving_run(warren_process *process, warren_subscriber *subscriber,
                               warren_error *error);

/* Prints the delivery or runs the command, and settles it. Takes `metadata`, which is for the
 * envelope and is NULL without one. */
void receiving_handle(warren_delivery *delivery, json_t *metadata);

#endif
