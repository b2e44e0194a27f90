/* Runs a process on the application's own libevent loop. This header does not need libevent's
 * headers. */
#ifndef WARREN_LIBEVENT_H
#define WARREN_LIBEVENT_H

#include <warren/process.h>

WARREN_BEGIN_API

struct event_base;

/* Makes `base` run the process's callbacks and tasks among its own events. Call this on the thread
 * that runs `base`. Close the process or its node on that thread too, before you free `base`. */
bool warren_process_use_libevent(warren_process *process, struct event_base *base,
                                 warren_error *error);

WARREN_END_API

#endif
