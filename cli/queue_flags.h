/* The options that say which queue the NAME of a `warren queue` command means. Main thread. */
#ifndef CLI_QUEUE_FLAGS_H
#define CLI_QUEUE_FLAGS_H

#include "flag.h"

#include <warren/queue.h>

extern bool queue_is_service;
extern bool queue_is_dead;
extern bool queue_is_foreign;

/* clang-format off */
#define QUEUE_KIND_FLAGS                                                                           \
    {"service", NULL, flag_switch, &queue_is_service,                                              \
     "Uses the request queue of the service NAME."},                                               \
    {"foreign", NULL, flag_switch, &queue_is_foreign, "NAME is the whole name at the broker."}

#define DEAD_QUEUE_FLAG                                                                            \
    {"dead", NULL, flag_switch, &queue_is_dead,                                                    \
     "Uses the dead letters of the queue or service NAME."}
/* clang-format on */

/* Prints an error and returns false if more than one of them was given. */
bool queue_flags_check(void);

warren_queue_kind queue_flags_kind(void);

#endif
