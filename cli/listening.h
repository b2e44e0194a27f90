/*
 * What the listening commands share: printing `ready`, counting messages, and draining on a signal.
 * Main thread, which is also the process's control thread.
 */
#ifndef CLI_LISTENING_H
#define CLI_LISTENING_H

#include "flag.h"
#include "report.h"

#include <warren/listener.h>

extern uint64_t listening_limit;    /* 0 for no limit. */
extern uint64_t listening_prefetch; /* 0 for the endpoint's default. */

#define COUNT_FLAG                                                                                 \
    {                                                                                              \
        "count", "N", flag_number, &listening_limit, "Exits after N messages.", .min = 1,          \
                                                                                .max = INT64_MAX   \
    }

#define PREFETCH_FLAG                                                                              \
    {                                                                                              \
        "prefetch", "N", flag_number, &listening_prefetch, "Holds up to N messages at once.",      \
            .min = 1, .max = UINT16_MAX                                                            \
    }

/* Parses a whole number, which may be negative, into an int32_t. */
flag_reader flag_consumer_priority;

/* clang-format off */
#define CONSUMER_FLAGS(dispatch)                                                                   \
    {"consumer-priority", "N", flag_consumer_priority, &(dispatch).consumer_priority,              \
     "The queue prefers consumers with a higher one. Default: 0."},                                \
    {"exclusive", NULL, flag_switch, &(dispatch).exclusive, "Is the queue's only consumer, or fails."}
/* clang-format on */

/*
 * Connects and returns the process to open an endpoint on, or NULL. Call listening_run in either
 * case.
 */
warren_process *listening_open(const char *name, warren_error *error);

/* Runs the handlers until the count is reached or a signal comes, then closes everything. With a
 * NULL `listener`, it only reports `error` and closes. */
enum exit_status listening_run(warren_listener *listener, warren_error *error);

/* The same for a command that has no listener. Unless `is_ready`, it only closes and reports. */
enum exit_status listening_run_process(bool is_ready, warren_error *error);

/* A handler calls this for each message that counts towards --count. */
void listening_count(void);

/* The same for a message that the handler has deferred until the consumer is cancelled. */
void listening_count_deferred(void);

/* How many more count. Without --count, it is never reached. */
uint64_t listening_remaining(void);

/* The default prefetch on a shared queue, where a command with --count should take no more than it
 * handles. Returns 0 without --count. */
unsigned listening_prefetch_for_count(void);

/* Has `callback` run during the close, after the consumer was cancelled. */
void listening_once_stopped(warren_work_callback *callback);

/* For a handler to call: no further handler starts, and listening_run returns `status`. */
void listening_stop(enum exit_status status);

#endif
