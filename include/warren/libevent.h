/* Runs a process on the application's own libevent loop. This header needs none of libevent's. */
#ifndef WARREN_LIBEVENT_H
#define WARREN_LIBEVENT_H

#include <warren/process.h>

WARREN_BEGIN_API

struct event_base;

/* From here on, `base` runs the process's callbacks and tasks among its own events. Call this, and
 * close the process or its node, on the thread that runs `base`, and free `base` after that. */
bool warren_process_use_libevent(warren_process *process, struct event_base *base,
                                 warren_error *error);

WARREN_END_API

#endif
